"""What several of the day-two jobs do on a host."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

from ...._core.errors import MusterError, NoAnswerError
from ...._core.records import dataclass
from ...._drivers.slurm.installation import release_of
from ...._engine.lifecycle import Wanted, converge
from ...._engine.outcome import Change, Outcome
from ...._engine.schedulers import JOIN_SECONDS
from ...._host.listeners import shut_listeners
from ..defaults import STATE_FOLDER
from ..head import Head
from ..host import DAEMONS, SlurmHost
from ..nodes import SlurmNodes
from ..record import Record, load_record
from .switched_off import note_stop

_FIRST_TO_LISTEN_UNTIL_EXIT = (24, 11)
_START_SECONDS = 600


@dataclass(frozen=True)
class Resumed:
    nodes: list[str]
    failed_nodes: dict[str, str]


def built_cluster(head: Head) -> tuple[Path, Record]:
    home = head.home(STATE_FOLDER)
    record = load_record(home)
    if not record:
        raise MusterError(
            "There is no cluster here. Run site.yml first, restore for one that was lost, "
            "or adopt for one that Muster did not build."
        )
    return home, record


def daemons_of(head: Head, member: SlurmHost) -> list[str]:
    """In the order in which they start. One that is switched off, as on a removed node, is left out."""
    own = {"sackd", *(DAEMONS[part] for part in member.parts if part in DAEMONS)}
    units = head.systemd.units(
        [name for name in ("slurmdbd", "slurmctld", "slurmd", "sackd", "slurmrestd") if name in own]
    )
    return [name for name, unit in units.items() if unit.enabled]


def stop(head: Head, daemons: Sequence[str], playbook: str, busy: list[str] | None = None) -> Outcome:
    """`busy` are the nodes in use, for which the next run of the playbook cannot ask a stopped slurmctld."""
    with head.locked():
        running = [name for name, unit in head.systemd.units(daemons).items() if unit.active or unit.retrying]
        if running:
            note_stop(head, running, playbook, busy)
        warnings = _turn_clients_away(head) if "slurmctld" in running else []
        for name in running:
            head.systemd.stop(name)
    return Outcome([Change("stop", name) for name in running], warnings=warnings)


def _turn_clients_away(head: Head) -> list[str]:
    """Gives a warning if it cannot.

    A client tries again when its connection is refused. But a slurmctld that shuts down lets connections in until it
    exits, and answers none of them, so each srun that starts in that time fails.
    """
    version = head.installation.version_of("slurmctld")
    if not version or release_of(version) < _FIRST_TO_LISTEN_UNTIL_EXIT:
        return []
    if not (pid := head.systemd.unit("slurmctld").pid):
        return []
    if not shut_listeners(pid):
        return ["slurmctld's port could not be closed before it stopped, so an srun that started just then has failed."]
    # It gets a moment for the requests that it has. systemd does the rest, so that no killed run leaves it deaf.
    later = ["systemd-run", "--quiet", "--collect", "--wait", "--property=ExecStartPre=/bin/sleep 1"]
    head.installation.runner.run([*later, "systemctl", "stop", "slurmctld"], changing=True, timeout=300)
    return []


def start(head: Head, daemons: Sequence[str], is_primary: bool, playbook: str) -> Outcome:
    """Starts those that are stopped, one after the other."""
    stopped = [name for name, unit in head.systemd.units(daemons).items() if not unit.active]
    for name in stopped:
        complaints = head.systemd.complaints_from_now(name)
        with head.locked():
            head.systemd.start(name)
        answers = partial(_primary_answers, head) if name == "slurmctld" and is_primary else lambda: True
        if outcome := head.systemd.await_ready(name, answers, _START_SECONDS):
            raise MusterError(f"{name} {outcome}. It said: {complaints()}. Correct that, and run {playbook} again.")
    return Outcome([Change("start", name) for name in stopped])


def _primary_answers(head: Head) -> bool:
    try:
        return head.slurm.primary_answers()
    except NoAnswerError:
        # With MessageTimeout raised, the client waits for as long as slurmctld loads its state.
        return False


def resume_own(head: Head, names: Iterable[str], reason: str) -> Resumed:
    """Lifts the drains whose reason starts like this. The wait for the nodes is outside the lock, and lifts none."""
    with head.locked():
        ours = [node.name for node in SlurmNodes(head).observe(list(names)) if node.reason.startswith(reason)]
        lifted = converge(SlurmNodes(head), ours, Wanted("online"), head.clock, wait=None, dry_run=False)
    back = [name for name in ours if name not in lifted["failed_nodes"]]
    awaited = converge(SlurmNodes(head), back, Wanted("present"), head.clock, wait=JOIN_SECONDS, dry_run=False)
    return Resumed(lifted["changed_nodes"], {**lifted["failed_nodes"], **awaited["failed_nodes"]})


def closed_partitions(head: Head) -> list[str]:
    """A sentence for each that was closed by hand. No run opens it."""
    lines = head.configuration(built_cluster(head)[1].files).conf.partitions
    declared = {name for name, line in lines.items() if line.get("state", "UP").upper() != "UP"}
    return [
        f"The partition {each.name} is {each.state}. To open it: scontrol update PartitionName={each.name} State=UP"
        for each in head.slurm.partitions()
        if each.state != "UP" and each.name not in declared
    ]
