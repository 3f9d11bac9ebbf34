"""What the playbooks backup and restore do on the hosts of a scheduler that has a Care."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.errors import MusterError, some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._engine import visit
from ..._engine.calls import resolve
from ..._engine.care import (
    CARE_RESTORING_FORMAT,
    Care,
    Entry,
    JobsHere,
    LastWord,
    Restoring,
    check_no_restore,
    restoring,
    restoring_path,
)
from ..._engine.joining.granted import Granted
from ..._engine.joining.locking import cluster_lock
from ..._engine.joining.removals import Removals
from ..._engine.lifecycle import MARK, Hold, Node, Wanted, converge
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.rota import LifecycleTurns
from ..._engine.schedulers import AnyScheduler, NodeOrder
from ..._host.names import short
from ..certificates import authority
from .archive import Archive, Manifest
from .fates import Evidence, Fates, fates_of, newer_jobs
from .names import REPLACED, backups_in, name_at

# Both schedulers begin again at 0 or 1 after this number, unless PBS is given a higher one.
_HIGHEST_NUMBER = 9_999_999
_SKIPPED_NUMBERS = 1_000_000


@dataclass(frozen=True)
class Place:
    family: str  # a reference to its class
    location: dict[str, Any]
    head_name: str
    folder: str  # of the backups

    def open(self, machine: Machine) -> Head:
        return Head(resolve(self.family)(), machine, self)


@dataclass
class Head:
    family: AnyScheduler
    machine: Machine
    place: Place

    @cached_property
    def care(self) -> Care:
        return self.family.care_on(self.machine, self.place.location)

    def archive(self, name: str) -> Archive:
        return Archive(Path(self.place.folder, name), self.family.name)

    def locked(self) -> AbstractContextManager[None]:
        return cluster_lock(Removals.of(self.family.name).lock)

    def observe(self, names: Sequence[str]) -> list[Node]:
        return LifecycleTurns(self.family, self.machine, self.place.location).observe(names)

    def bring_nodes(self, names: Sequence[str], wanted: Wanted) -> list[str]:
        """Gives the faults."""
        scheduler = self.family.nodes(self.machine, NodeOrder(list(names), wanted, None, self.place.location))
        result = converge(scheduler, names, wanted, self.machine.clock, wait=None, dry_run=False)
        return list(result["failed_nodes"].values())

    def journal(self) -> Restoring:
        """For a step that comes after the restore's beginning."""
        journal = restoring(self.family.name)
        if not journal:
            raise MusterError("Another run of restore has finished meanwhile, so this one stops. Run site.yml.")
        return journal

    def keep(self, journal: Restoring) -> Restoring:
        stored.save(restoring_path(self.family.name), CARE_RESTORING_FORMAT, journal)
        return journal

    def live_queue(self) -> list[Entry] | None:
        """None unless the cluster's own scheduler answers. One that a package has just started knows no node."""
        with suppress(MusterError):
            if self.care.node_names():
                return self.care.queue()
        return None


@dataclass(frozen=True)
class Request:
    backup: str  # empty for the latest
    force: bool
    end_newer_jobs: bool


@dataclass(frozen=True)
class Nodes:
    """By short name."""

    asked: dict[str, JobsHere] = field(default_factory=dict)
    unseen: list[str] = field(default_factory=list)  # those of the inventory that this run does not reach
    is_autoscaled: bool = False


def save(head: Head, name: str, keep: int) -> str:
    """Gives the backup's name, which is `name` if another scheduler of this run has chosen one."""
    check_no_restore(head.family.name)
    if lacks := head.care.lacks():
        raise MusterError(f"This host {lacks}. Run site.yml first, or restore for a cluster that was lost.")
    name = name or name_at(head.machine.clock.now())
    if head.machine.dry_run:
        return ""
    with head.locked():
        queue = head.live_queue()
        head.archive(name).save(head.care, _manifest(head, queue, [] if queue is None else head.care.node_names()))
        head.archive(name).expire_others(keep)
    return name


def _manifest(head: Head, queue: list[Entry] | None, nodes: list[str]) -> Manifest:
    layout, name = head.care.layout(), head.family.name
    # What Muster has granted goes back with the configuration. A removal and the authority never go back.
    replaced = [*layout.replaced, str(Granted.of(name).path)]
    kept = [*layout.kept, str(Removals.of(name).path), str(authority.FOLDER)]
    layout = replace(layout, replaced=replaced, kept=kept)
    return Manifest(head.place.head_name, head.place.location, head.machine.clock.now(), layout, queue, nodes)


def jobs_here(head: Head) -> JobsHere:
    """On any host."""
    return head.care.jobs_here()


def check(head: Head, request: Request, nodes: Nodes) -> str:
    """Changes nothing, and refuses a restore that would lose something. Gives the backup's name."""
    journal, folder = restoring(head.family.name), Path(head.place.folder)
    name = request.backup or (journal.name if journal else max(backups_in(folder, head.family.name), default=""))
    if not name:
        raise MusterError(f"{folder} holds no backup of {head.family.title}. Copy one there.")
    manifest = head.archive(name).verified()
    if (short(manifest.head), manifest.location) != (short(head.place.head_name), head.place.location):
        settings = ", ".join(f"{head.family.name}_{key}: {value}" for key, value in manifest.location.items())
        raise MusterError(
            f"Refused: {name} is a backup of the head {manifest.head}, with {settings}. Its nodes and jobs know it so. "
            "Give this head that name and those settings, or choose another backup."
        )
    if journal and journal.name == name and journal.is_unpacked:
        return name
    queue = head.live_queue()
    if not journal and not request.force and not _is_lost(head, queue):
        raise MusterError(
            f"{head.family.title} has its state, so site.yml repairs it. "
            f"To go back to {name} and lose all that is newer, set force: true."
        )
    if not request.end_newer_jobs:
        noted = journal.last_word.queue if journal and journal.last_word else None
        _refuse_to_end_jobs(name, manifest, queue if noted is None else [*noted, *(queue or ())], nodes)
    return name


def _is_lost(head: Head, queue: list[Entry] | None) -> bool:
    """A scheduler that starts without its files makes empty ones."""
    if head.care.lacks():
        return True
    with suppress(MusterError):
        return queue is None and not head.care.node_names() and not head.care.queue()
    return False


def _refuse_to_end_jobs(name: str, manifest: Manifest, last_queue: list[Entry] | None, nodes: Nodes) -> None:
    if newer := newer_jobs(manifest.queue or [], last_queue, nodes.asked):
        raise MusterError(
            f"Refused: job {some_of(newer)} was submitted or started after the backup {name}, and the restore would "
            "end it. Nothing is changed. Wait until it has ended, choose a newer backup, or set end_newer_jobs: true."
        )
    if last_queue is not None:
        return
    unseen = sorted({*nodes.unseen, *map(short, manifest.nodes)} - nodes.asked.keys())
    if unseen or nodes.is_autoscaled:
        raise MusterError(
            f"Refused: this run does not reach {fold(unseen) or 'the autoscaled VMs'}, and a job there that is newer "
            "than the backup would be killed. Nothing is changed. Include it, or set end_newer_jobs: true."
        )


def begin(head: Head, name: str, request: Request, nodes: Nodes) -> Outcome:
    """Notes the scheduler's last word, and stops it."""
    care, now = head.care, head.machine.clock.now()
    with head.locked():
        journal = restoring(head.family.name)
        if journal and journal.is_unpacked:
            if journal.name == name:
                return Outcome()
            journal = replace(journal, is_unpacked=False, began=now, next_number=None)
        if not journal:
            saves_as = "" if care.lacks() else name_at(now) + REPLACED
            number = 0 if _is_lost(head, head.live_queue()) else None
            journal = head.keep(Restoring(name, now, saves_as, next_number=number))
        if not journal.is_stopped and head.live_queue() is not None:
            journal = replace(journal, last_word=_hear_last_word(head, name, request, nodes))
        head.keep(replace(journal, name=name, is_stopped=True))
        care.stop()
    return Outcome([Change("stop", head.family.title)])


def _hear_last_word(head: Head, name: str, request: Request, nodes: Nodes) -> LastWord:
    """A job may have come since the check, so this can still call the restore off."""
    care = head.care
    try:
        care.pause()
        ours = {node.name: node.reason for node in head.observe(care.node_names()) if node.hold is Hold.OURS}
        closed, queue = care.closed(set(map(short, ours))), care.queue()
        if not request.end_newer_jobs:
            _refuse_to_end_jobs(name, head.archive(name).verified(), queue, nodes)
    except MusterError:
        care.go_on()
        restoring_path(head.family.name).unlink()
        raise
    return LastWord(queue, ours, closed)


def unpack(head: Head) -> Outcome:
    care, changes = head.care, []
    with head.locked():
        journal = head.journal()
        if journal.is_unpacked:
            return Outcome()
        # A package that was installed meanwhile may have started it.
        care.stop()
        if journal.saves_as:
            queue = journal.last_word.queue if journal.last_word else None
            head.archive(journal.saves_as).save(care, _manifest(head, queue, []))
            changes.append(Change(f"back up to {head.place.folder}/{journal.saves_as}:", "what is replaced"))
            journal = head.keep(replace(journal, saves_as=""))
        if journal.next_number is None:
            number = 0
            # A state that cannot be read is a reason to restore.
            with suppress(MusterError):
                number = care.next_number()
            journal = head.keep(replace(journal, next_number=number))
        archive, kept = head.archive(journal.name), []
        with suppress(MusterError):
            kept = care.layout().kept
        archive.unpack(archive.verified().layout, kept, head.machine.runner)
        care.pause()
        care.set_next_number(next_number(care.next_number(), journal.next_number or 0))
        head.keep(replace(journal, is_unpacked=True))
    return Outcome([*changes, Change(f"restore from {journal.name}:", "the configuration and the queue")])


def next_number(saved: int, replaced: int) -> int:
    """No job gets the number of an earlier one. `replaced` is 0 if nobody knows how far the numbers had got."""
    if replaced:
        return max(saved, replaced)
    left = _HIGHEST_NUMBER - saved
    return saved + (_SKIPPED_NUMBERS if left < 0 else min(_SKIPPED_NUMBERS, left // 2))


def start(head: Head, share: visit.Share) -> None:
    def apply_stage() -> None:
        if failure := visit.apply_stage(head.machine, share, head.family.stage_order[1].name).failure:
            raise MusterError(failure)

    head.journal()
    head.care.pause()
    head.care.start(apply_stage)
    head.care.await_answer()


def settle(head: Head, on_nodes: Mapping[str, JobsHere]) -> Outcome:
    """Brings the queue and the drains up to date, and only then lets jobs start."""
    care = head.care
    with head.locked():
        journal = head.journal()
        last, saved = journal.last_word, head.archive(journal.name).verified()
        evidence = Evidence(last.queue if last else None, on_nodes, care.ended_since(saved.time), journal.began)
        fates = fates_of(care.queue(), evidence)
        care.requeue(fates.requeued)
        care.hold([*fates.doubtful, *fates.held_since])
        care.take_out(fates.ended)
        warnings = _keep_drains(head, last or LastWord())
        care.go_on()
        restoring_path(head.family.name).unlink()
    return _outcome(fates, warnings)


def _keep_drains(head: Head, last: LastWord) -> list[str]:
    """A node that cannot be drained stops the restore. One that cannot be removed again stays drained."""
    names = head.care.node_names()
    by_reason: dict[str, list[str]] = {}
    for node in head.observe(names):
        if node.name in last.drains:
            by_reason.setdefault(last.drains[node.name].removeprefix(MARK), []).append(node.name)
    if faults := [one for why, nodes in by_reason.items() for one in head.bring_nodes(nodes, Wanted("drained", why))]:
        raise MusterError(some_of(faults, separator=" "))
    head.care.close(last.closed)
    removed = Removals.of(head.family.name).read()
    gone = [name for name in names if short(name) in removed]
    return head.bring_nodes(gone, Wanted("absent")) if gone else []


def _outcome(fates: Fates, warnings: list[str]) -> Outcome:
    done = (("take out the ended", fates.ended), ("requeue", fates.requeued), ("hold", fates.doubtful))
    changes = [Change(verb, f"job {some_of((each.id for each in jobs), 50)}") for verb, jobs in done if jobs]
    if fates.doubtful:
        warnings = [
            *warnings,
            f"Job {some_of((each.id for each in fates.doubtful), 50)} may have run since the backup, and is held. "
            "Its owner looks at its output, and uses qrls or qdel.",
        ]
    return Outcome(changes, warnings=warnings)
