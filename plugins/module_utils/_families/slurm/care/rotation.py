"""New master copies of the cluster's keys. They are then handed out as any wrong key is repaired."""

from __future__ import annotations

from collections.abc import Sequence

from ...._core.errors import MusterError, some_of
from ...._core.files import write_atomically
from ...._core.hostlist import fold
from ...._engine.machine import Machine
from ...._engine.outcome import Change, Outcome
from ...._host.names import short
from ..defaults import JWT_KEY_FILE
from ..head import Head
from ..keys import decode_key, new_key, read_keys
from ..spec import SlurmLocation
from . import launching
from .cloud_vms import OFF, refuse_running_vms
from .common import built_cluster
from .switched_off import check_no_restore, still_stopped


def check(head: Head, names: Sequence[str], nodes: Sequence[str], force: bool = False) -> list[str]:
    """`nodes` are those that this run reaches. Gives those that must have the new munge key before slurmctld starts."""
    check_no_restore()
    record = built_cluster(head)[1]
    conf, ours = head.configuration(record.files).conf, f"jwt_key={head.installation.conf_dir}/{JWT_KEY_FILE}"
    if "jwt" in names and conf.get("AuthAltTypes") and ours not in conf.get("AuthAltParameters").split(","):
        raise MusterError(f"slurmctld reads its JWT key from a file of yours. Set {ours} in AuthAltParameters first.")
    if "munge" not in names:
        return []
    busy = _nodes_in_use(head, nodes)
    if cut_off := busy - set(nodes):
        raise MusterError(
            f"Refused: this run does not reach {fold(cut_off)}, which would keep the old munge key and lose its jobs. "
            "Nothing is changed. Include it, or drain it until it is empty."
        )
    if not force and head.systemd.unit("slurmctld").active:
        _check_steps_on_several_hosts(head)
    return sorted(busy)


def replace_keys(machine: Machine, location: SlurmLocation, names: Sequence[str]) -> Outcome:
    """Those that the admin supplies are the call's secrets."""
    head, secrets = location.open(machine), machine.secrets
    home = built_cluster(head)[0]
    with head.locked():
        old = read_keys(home)
        new = {
            name: decode_key(secrets[name], f"slurm_{name}_key") if name in secrets else new_key(name) for name in names
        }
        for name in names:
            if new[name] != old[name]:
                write_atomically(home / f"{name}.key", new[name], 0o600)
    same = [name for name in names if new[name] == old[name]]
    warnings = [f"slurm_{name}_key is the key that the cluster has. Give a new one to rotate it." for name in same]
    return Outcome([Change("replace", f"the {name} key") for name in names if name not in same], warnings=warnings)


def _check_steps_on_several_hosts(head: Head) -> None:
    """The hosts get the key one after the other, and srun rejects a task's last word from a host with another key."""
    spread = [job for job in head.slurm.jobs() if len({*job.nodes, short(job.attached_to)} - {""}) > 1]
    if jobs := some_of(job.label for job in launching.jobs_with_steps_to_come(head.slurm, spread)):
        raise MusterError(
            f"Refused: job {jobs} runs steps across several hosts, and one that ends while their munge keys differ "
            "would fail. Nothing is changed. Run again when it has ended, or set force: true to take that risk."
        )


def _nodes_in_use(head: Head, reached: Sequence[str]) -> set[str]:
    stopped = still_stopped(head).get("slurmctld")
    if stopped and stopped.busy is not None:
        return set(stopped.busy)
    refuse_running_vms(head, set(reached), "would keep the old munge key and lose its jobs", "run rotate_keys again")
    awake = {node.name for node in head.slurm.nodes() if node.takes_jobs and OFF.isdisjoint(node.flags)}
    return awake | {name for job in head.slurm.jobs() for name in job.nodes}
