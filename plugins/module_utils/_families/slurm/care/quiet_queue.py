"""A slurmctld that starts no queued job, and the commands with which a restore sorts out its queue."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.files import make_folder, write_atomically
from ...._core.hostlist import expand
from ...._core.runner import Reply
from ..head import Head
from .fates import Queued, Verdict

DROP_IN = Path("/etc/systemd/system/slurmctld.service.d/muster-restore.conf")
CONF_FILE, OPTIONS_FILE = "slurm.conf.restoring", "slurmctld.restoring"
_FIELDS = ("JobArrayID", "JobID", "State", "NodeList", "BatchFlag", "SubmitTime", "Dependency", "Reason")
_JOBS_PER_COMMAND = 500


def switch_scheduling_off(head: Head, slurm_conf: str, scheduler_parameters: str) -> None:
    """It holds whoever starts slurmctld, a reboot too. Slurm takes the last of a key, and the first of an option."""
    folder = head.installation.conf_dir
    parameters = ",".join(filter(None, ["sched_interval=-1", "bf_interval=-1", scheduler_parameters]))
    # So that the jobs which are cancelled are soon forgotten.
    quiet = f"{slurm_conf}\nMinJobAge=2\nSchedulerParameters={parameters}\n"
    write_atomically(folder / CONF_FILE, quiet.encode(), 0o644)
    write_atomically(folder / OPTIONS_FILE, f'SLURMCTLD_OPTIONS="-f {folder / CONF_FILE}"\n'.encode(), 0o644)
    make_folder(DROP_IN.parent, 0o755)
    write_atomically(DROP_IN, f"[Service]\nEnvironmentFile={folder / OPTIONS_FILE}\n".encode(), 0o644)
    head.systemd.reload_units()


def switch_scheduling_on(head: Head) -> None:
    """From slurmctld's next start."""
    for path in (DROP_IN, head.installation.conf_dir / OPTIONS_FILE, head.installation.conf_dir / CONF_FILE):
        path.unlink(missing_ok=True)
    head.systemd.reload_units()


def read_queue(head: Head) -> list[Queued]:
    """With the jobs that have just ended, and each task of an array by itself."""
    shown = ",".join(f"{name}:|" for name in _FIELDS)
    reply = _run(head, "squeue", "--all", "--array", "--states=all", "--noheader", f"--Format={shown}")
    if reply.status:
        raise MusterError(f"`squeue` failed: {reply.words}")
    queue = []
    for line in reply.stdout.splitlines():
        label, number, state, nodes, batch, submitted, dependency, reason = line.split("|")[: len(_FIELDS)]
        label, _plus, component = label.partition("+")
        if component in ("", "0"):
            queue.append(
                Queued(
                    label,
                    int(number),
                    state,
                    reason,
                    nodes=tuple(expand(nodes)),
                    is_batch=batch != "0",
                    submitted=int(submitted),
                    dependency="" if dependency == "(null)" else dependency,
                )
            )
    return queue


def carry_out(head: Head, verdict: Verdict) -> str:
    """Gives Slurm's first complaint. A job may end meanwhile, so the caller looks again and does not rely on it."""
    commands = [
        *(["scontrol", "update", f"JobId={job}", f"Dependency={to}"] for job, to in verdict.dependencies.items()),
        *(["scontrol", "update", f"JobId={','.join(jobs)}", "Requeue=0"] for jobs in _batches(verdict.never_requeue)),
        # Unlike an admin's hold, the job's owner can lift this one.
        *(["scontrol", "uhold", ",".join(jobs)] for jobs in _batches(verdict.hold)),
        *(["scancel", "--quiet", *jobs] for jobs in _batches(verdict.cancel)),
    ]
    replies = [_run(head, *command, changing=True) for command in commands]
    return next((reply.words for reply in replies if reply.status), "")


def _batches(labels: Sequence[str]) -> Iterator[Sequence[str]]:
    return (labels[at : at + _JOBS_PER_COMMAND] for at in range(0, len(labels), _JOBS_PER_COMMAND))


def _run(head: Head, program: str, *arguments: str, changing: bool = False) -> Reply:
    installation = head.installation
    environment = {"SLURM_TIME_FORMAT": "%s", "SLURM_CONF": str(installation.conf_dir / "slurm.conf")}
    return installation.runner.run(
        [installation.program(program), *arguments], changing=changing, environment=environment, timeout=300
    )
