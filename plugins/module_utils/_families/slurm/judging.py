"""Makes the plan of a change: our own checks, then Slurm's verdict on a copy of the queue, then yes or no."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import digest
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..._drivers.slurm.replies import Job
from . import changes, programs, timeouts
from .changes import Action, Configuration
from .harm import Hazard, Objection, Queue, objections
from .harmless import not_known_harmless
from .hazards import hazards, reshaping
from .head import Head, check_has_queue, check_room, check_state_can_move
from .plan import Plan, Terms, named, worst_of_each
from .record import Record
from .rehearsal.findings import AffectedJob, Findings
from .running import Running
from .validation import check_syntax, validate

_UNCHANGED = "The configuration is unchanged."
_ALLOW_STRANDING = "If that is meant, run once with -e slurm_allow_stranding=true, or give a module allow_stranding."
# No new node's hardware would lift these.
_REASONS_OF_THE_PARTITION = ("PartitionTimeLimit", "PartitionNodeLimit", "PartitionDown", "PartitionInactive")


def known_hazards(before: Configuration, after: Configuration) -> list[Hazard]:
    return [*hazards(before, after), *reshaping(before, after)]


@dataclass(frozen=True)
class Draft:
    """A change that is ready to be applied."""

    record: Record
    after: Configuration
    action: Action
    on_disk: Mapping[str, str]
    drifted: bool  # it also undoes what was changed with scontrol
    qos: Collection[str]  # made first where they are missing


@dataclass
class Judging:
    """Changes nothing. `asked_nodes` are as for `transact`."""

    head: Head
    home: Path
    running: Running
    draft: Draft
    terms: Terms
    asked_nodes: Collection[str] | None
    dry_run: bool

    def plan(self) -> Plan:
        action = self.draft.action.name.lower()
        try:
            self._check_can_be_loaded()
            objected = self._objections()
            fault = self._fault_of_hosts()
            today = self._today()
            rehearsed = self._digest(today) if self._needs_rehearsal(today) else ""
            if rehearsed and rehearsed == self.terms.planned.rehearsed:
                planned = self.terms.planned
                return replace(planned, refusal=self._refusal_of_ours(objected, planned.job_count) or fault)
            found, is_final = self._findings(today)
        except MusterError as error:
            return Plan(action, refusal=str(error), not_rehearsed=["The change was refused before its rehearsal."])
        ours = [job for each in objected for job in each.harm.jobs]
        plan = Plan.of(action, replace(found, jobs=[*found.jobs, *ours]))
        refusal = self._refusal_of_ours(objected, plan.job_count) or fault or self._refusal_of_slurms(found, plan)
        if refusal and self.running.old and not self.running.slurm:
            refusal += " slurmctld stays stopped, and a run without this change starts it."
        return replace(plan, refusal=refusal, rehearsed=rehearsed if is_final and not refusal else "")

    @cached_property
    def _queue(self) -> Queue | None:
        return Queue(self.running.slurm) if self.running.slurm else None

    @property
    def _jobs(self) -> list[Job]:
        return self._queue.jobs if self._queue else []

    @property
    def _lacks_slurm(self) -> bool:
        """Only a plan meets this, since a run installs Slurm first."""
        return self.dry_run and not all(map(self.head.installation.find, ("scontrol", "slurmctld")))

    def _check_can_be_loaded(self) -> None:
        slurm, after = self.running.slurm, self.draft.after
        if self.home.is_dir():
            check_room(self.home.parent)
        if self.running.old and not slurm:
            check_has_queue(self.home.parent)
        if not self._lacks_slurm:
            check = check_syntax if self.terms.awaits_packages else validate
            check(self.head, after, slurm.config() if slurm else ())
        if self.running.old:
            changes.check_identity(self.running.last_good, after)

    def _objections(self) -> list[Objection]:
        before = self.running.before
        if not (before and self._queue):
            return []
        leaving = set(self.terms.leaving)
        staying = {name: node for name, node in before.conf.nodes.items() if name not in leaving}
        before = replace(before, conf=replace(before.conf, nodes=staying))
        return objections(known_hazards(before, self.draft.after), self._queue)

    def _fault_of_hosts(self) -> str:
        """What the change needs of the machines, which a shadow cannot see."""
        old, new_state = self.running.old, Path(self.draft.after.conf.get("StateSaveLocation"))
        try:
            if old:
                self._check_programs()
            if self.home.is_dir() and self.home.parent.resolve() != new_state.resolve():
                check_state_can_move(self.home.parent, new_state, old or self.draft.record)
        except MusterError as fault:
            return str(fault)
        return ""

    def _check_programs(self) -> None:
        before, after, slurm = self.running.last_good, self.draft.after, self.running.slurm
        parts = programs.EVERY_PART if self.asked_nodes is None else ["primary"]
        if not self.terms.awaits_packages:
            conf_dir = self.head.installation.conf_dir
            programs.check_this_host_has(programs.added(before.conf, after.conf, parts), conf_dir)
        if self.asked_nodes is not None and slurm:
            new = programs.added(before.conf, after.conf, ["compute"]) | programs.added_files(before, after)
            programs.check_nodes_were_asked(new, self.draft.record.nodes.keys() - set(self.asked_nodes), slurm)

    def _needs_rehearsal(self, today: Configuration | None) -> bool:
        return not (self.terms.skips_rehearsal or (today and self._is_no_change(today)))

    def _findings(self, today: Configuration | None) -> tuple[Findings, bool]:
        """And whether they are all that the rehearsal found, so that the rest of the run can rely on them."""
        if not self._needs_rehearsal(today):
            return Findings(), False
        if self._lacks_slurm:
            return Findings(not_rehearsed=["Slurm is not installed on the controller yet."] if today else []), False
        found = self._rehearse(today)
        certain = self._without_what_is_unknown_yet(self._without_awaited_jobs(found))
        return certain, certain == found

    def _today(self) -> Configuration | None:
        """A slurmctld that is down may have saved its queue under files that were edited by hand."""
        running, on_disk = self.running, self.draft.on_disk
        if running.old and not running.slurm and "slurm.conf" in on_disk:
            # No slurmctld has run on a file that is not even made of settings.
            with suppress(MusterError):
                return self.head.configuration(on_disk)
        return running.before and self.head.configuration(running.before.files)

    def _rehearse(self, today: Configuration | None) -> Findings:
        from .rehearsal.rehearse import rehearse

        slurm, last_good = self.running.slurm, self.running.last_good
        # Only a slurmctld that is in touch with slurmdbd has saved every QOS that there is.
        knows_qos = slurm and last_good.conf.get("AccountingStorageType").endswith("slurmdbd")
        coming_qos = self.draft.qos if knows_qos else None
        found = rehearse(self.head, today, self.draft.after, self.home.parent, slurm, coming_qos)
        if not (found.judged_alone and found.jobs and today and today.files != last_good.files):
            return found
        # Today's files are a broken edit. What the last good ones did to a job is not this change's doing.
        if self._has_the_files_of(last_good):
            return replace(found, jobs=[])
        return rehearse(self.head, last_good, self.draft.after, self.home.parent, slurm, coming_qos)

    def _is_no_change(self, today: Configuration) -> bool:
        """Whether slurmctld is only started, or told to read the same files again."""
        is_known = not self.running.slurm or (self.running.loaded and not self.draft.drifted)
        return is_known and self._has_the_files_of(today)

    def _has_the_files_of(self, other: Configuration) -> bool:
        """But for the timeouts that a day-two job has raised, which our own checks judge."""
        one, two = (
            timeouts.with_raised(each.files, (), lambda files: other.conf) for each in (other, self.draft.after)
        )
        return one == two

    def _digest(self, today: Configuration | None) -> str:
        if not (today and self._queue) or self.draft.drifted:
            return ""
        # Slurm changes these two of a queued job as it pleases.
        jobs = sorted(repr(replace(job, reason="", start_time=None)) for job in self._jobs)
        # The parsed settings have those of included files too.
        files = [(dict(each.files), vars(each.conf)) for each in (today, self.draft.after)]
        return digest(json.dumps([files, jobs], sort_keys=True, default=repr).encode())

    def _without_awaited_jobs(self, found: Findings) -> Findings:
        """In the rehearsal the leaving nodes go at once, which ends their jobs and strands what depends on those."""
        leaving = set(self.terms.leaving)
        if not leaving:
            return found
        awaited = {job.label for job in self._jobs if not leaving.isdisjoint(job.nodes)}
        if self.terms.spares_requiring_jobs:
            awaited |= {job.label for job in self._jobs if not leaving.isdisjoint(job.required_nodes)}

        def is_awaited(job: AffectedJob) -> bool:
            return job.label in awaited or (bool(awaited) and job.reason.startswith("Dependency"))

        return replace(found, jobs=[job for job in found.jobs if not is_awaited(job)])

    def _without_what_is_unknown_yet(self, found: Findings) -> Findings:
        """Leaves to the transaction itself what depends on packages that the run has yet to install."""
        if self.terms.awaits_packages and (words := found.not_started or found.no_shadow):
            return Findings(not_rehearsed=[f"The run asks again once it has installed the packages. For now: {words}"])
        known = self.running.last_good.conf.nodes
        asked = self.asked_nodes if self.dry_run and self.asked_nodes else ()
        nodes = self.draft.record.nodes
        unmeasured = {name for name in asked if name in nodes and name not in known and not nodes[name].hardware}
        if not unmeasured:
            return found
        open_jobs = [
            job.label
            for job in found.jobs
            if job.fate in ("waits", "vanishes") and job.reason not in _REASONS_OF_THE_PARTITION
        ]
        sentence = (
            f"Whether job {some_of(open_jobs)} can start depends on the hardware of {fold(unmeasured)}. "
            "The run asks again once it has installed Slurm there."
        )
        left_open = set(open_jobs)
        return replace(
            found,
            jobs=[job for job in found.jobs if job.label not in left_open],
            unusable_nodes={key: why for key, why in found.unusable_nodes.items() if set(expand(key)) - unmeasured},
            not_rehearsed=[*found.not_rehearsed, *([sentence] if open_jobs else [])],
        )

    def _refusal_of_ours(self, objected: list[Objection], job_count: int) -> str:
        if for_good := [each for each in objected if not each.harm.only_strands]:
            return for_good[0].refusal
        if not objected or self.terms.allow_stranding:
            return ""
        more = f" The whole change affects {job_count} jobs." if job_count > len(objected[0].harm.jobs) else ""
        return f"{objected[0].refusal}{more} {_ALLOW_STRANDING}"

    def _refusal_of_slurms(self, found: Findings, plan: Plan) -> str:
        only_restores = bool(self.running.old) and self._has_the_files_of(self.running.last_good)
        if found.not_started and not only_restores:
            return (
                "Refused: slurmctld would not start on the new configuration. "
                f"It said: {plan.not_started.rstrip('.')}. {_UNCHANGED} Correct the setting and run again."
            )
        jobs = worst_of_each(found.jobs)
        if ended := [job for job in jobs if job.fate == "ends"]:
            return (
                f"Refused: the change would end running jobs: {named(ended)}. {_UNCHANGED} "
                "Run again when they have ended."
            )
        fates = ("vanishes",) if self._may_have_waited_before(found) else ("waits", "vanishes")
        stranded = [job for job in jobs if job.fate in fates]
        if stranded and not self.terms.allow_stranding:
            return (
                f"Refused: the change would strand queued jobs: {named(stranded)}. {_UNCHANGED} "
                f"Wait for those jobs, or change them with scontrol. {_ALLOW_STRANDING}"
            )
        if found.no_shadow and self.running.old and not (only_restores or self.terms.allow_unrehearsed):
            return self._refusal_unless_harmless(plan.no_shadow)
        return ""

    def _may_have_waited_before(self, found: Findings) -> bool:
        """With nothing to compare with, a repair that leaves partitions and nodes alone is not blamed for a wait."""
        old, new = self.running.last_good.conf, self.draft.after.conf
        is_repair = found.judged_alone and not self.running.slurm
        return is_repair and (old.partitions, old.nodes) == (new.partitions, new.nodes)

    def _refusal_unless_harmless(self, no_shadow: str) -> str:
        has_queued_jobs = not self._queue or any(not job.nodes for job in self._jobs)
        doubts = not_known_harmless(self.running.last_good, self.draft.after, has_queued_jobs)
        if not doubts:
            return ""
        return (
            f"Refused: the change could not be rehearsed, and is not known to be harmless ({some_of(doubts)}). "
            f"{no_shadow.rstrip('.')}. {_UNCHANGED} Correct that. To rely on Muster's own checks alone, run once with "
            "-e slurm_allow_unrehearsed=true, or give a module allow_unrehearsed."
        )
