"""What several of the day-two jobs do on a host."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ...._core.errors import MusterError
from ...._engine.lifecycle import Wanted, converge
from ...._engine.outcome import Change, Outcome
from ...._engine.schedulers import JOIN_SECONDS
from ..defaults import STATE_FOLDER
from ..head import Head
from ..host import DAEMONS, SlurmHost
from ..nodes import SlurmNodes
from ..record import Record, load_record
from .switched_off import note_stop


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
        for name in running:
            head.systemd.stop(name)
    return Outcome([Change("stop", name) for name in running])


def resume_own(head: Head, names: Iterable[str], reason: str) -> Resumed:
    """Lifts the drains whose reason starts like this. The wait for the nodes is outside the lock, and lifts none."""
    with head.locked():
        ours = [node.name for node in SlurmNodes(head).observe(list(names)) if node.reason.startswith(reason)]
        lifted = converge(SlurmNodes(head), ours, Wanted("online"), head.clock, wait=None, dry_run=False)
    back = [name for name in ours if name not in lifted["failed_nodes"]]
    awaited = converge(SlurmNodes(head), back, Wanted("present"), head.clock, wait=JOIN_SECONDS, dry_run=False)
    return Resumed(lifted["changed_nodes"], {**lifted["failed_nodes"], **awaited["failed_nodes"]})
