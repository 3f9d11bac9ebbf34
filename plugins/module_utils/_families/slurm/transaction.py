"""The one writer: locks, merges, plans and applies, and keeps the record and the files together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ..._core.errors import MusterError
from ..._core.files import make_folder
from ..._core.records import dataclass
from ..._core.reporting import file_diff
from ..._engine.resources.base import RUN_SITE
from ..._host.network import short_hostname
from . import changes, defaults, partitions
from .amending import Amending, rendered, with_timeouts
from .changes import Action, Configuration, as_running
from .head import Head, make_state_folder
from .plan import Plan, PlanRefusedError, Terms
from .record import HOME, Record, save_record
from .request import Edit
from .running import Running, find_running
from .unfinished import Unfinished

if TYPE_CHECKING:
    from .timeline import Entry

_STRICT = Terms()


@dataclass(frozen=True)
class Outcome:
    changed: bool
    action: Action
    edit: Edit
    diff: list[dict[str, str]] = field(default_factory=list)
    plan: Plan = field(default_factory=Plan)


def transact(
    head: Head,
    change: Callable[[Record], Edit],
    *,
    state_folder: str = defaults.STATE_FOLDER,
    timeout: float = 120,
    dry_run: bool = False,
    qos: Collection[str] = (),
    asked_nodes: Collection[str] | None = None,
    terms: Terms = _STRICT,
) -> Outcome:
    """Applies `change` to the record, and makes the cluster run the result. A refusal is a PlanRefusedError.

    `qos` are made first where they are missing, since slurmctld exits on a partition that names an unknown one.
    `asked_nodes` have the programs that the configuration names. If no node was asked, this host stands in for them.
    """
    with head.locked(), ExitStack() as cleanup:
        return _Transaction(head, state_folder, timeout, dry_run, terms, cleanup).run(change, qos, asked_nodes)


def raise_timeouts(head: Head, keys: Collection[str]) -> Outcome:
    """Has the cluster run with these timeouts raised, and any other put back. Any other transaction puts all back.

    The files are not rendered anew, since the nodes may have another release than the controller.
    """
    with head.locked(), ExitStack() as cleanup:
        terms = Terms(skips_rehearsal=True)
        return _Transaction(head, defaults.STATE_FOLDER, 120, False, terms, cleanup).run(Edit, (), None, keys)


class _Transaction:
    def __init__(
        self, head: Head, state_folder: str, timeout: float, dry_run: bool, terms: Terms, cleanup: ExitStack
    ) -> None:
        self.head, self.timeout, self.dry_run, self.terms, self.cleanup = head, timeout, dry_run, terms, cleanup
        # First, since it may move the state back.
        self.settled = self._settle_killed_change()
        self.home = head.home(state_folder)
        self.abilities = head.abilities()
        self.old = head.record_in(self.home)

    def run(
        self,
        change: Callable[[Record], Edit],
        qos: Collection[str],
        asked_nodes: Collection[str] | None,
        raised: Collection[str] | None = None,
    ) -> Outcome:
        head, release = self.head, self.abilities.release
        edit = change(self.old or Record())
        edit = rendered(edit, self.abilities) if raised is None else with_timeouts(head, edit, raised)
        self._check_machine(edit.record)
        running = find_running(head, self.old, self.timeout, self.cleanup)
        repairs = [*self.settled, *self._reopen_partitions(running)]
        last_good = running.last_good
        drift = partitions.drift(running.slurm, last_good.conf, self.home) if running.slurm else partitions.Drift()
        edit = Amending(head, self.abilities, running).amended(edit, bool(drift.edits), raised or ())
        after = head.configuration(edit.record.files)
        on_disk = head.files_on_disk({**last_good.files, **after.files})
        running, action = self._action(running, after, on_disk, bool(drift.edits))
        if self.old and changes.action_for(last_good, after, release) is Action.RESTART_ALL:
            edit = replace(edit, record=replace(edit.record, slurmd_generation=self.old.slurmd_generation + 1))
        diff = [
            file_diff(head.installation.conf_dir / name, on_disk.get(name), after.files.get(name))
            for name in {**after.files, **on_disk}
            if on_disk.get(name) != after.files.get(name)
        ]
        plan = Plan()
        if action:
            # A rerun with no change imports none of this.
            from .judging import Draft, Judging

            draft = Draft(edit.record, after, action, on_disk, bool(drift.edits), qos)
            plan = Judging(head, self.home, running, draft, self.terms, asked_nodes, self.dry_run).plan()
        # The second is for the files that a killed run has proven, and not recorded.
        replaced = on_disk if diff else last_good.files
        if plan.refusal:
            self._record_refusal(plan, replaced, after)
            raise PlanRefusedError(plan, diff)
        faults: list[str] = []
        if not self.dry_run:
            with self._recording(plan, action, replaced, after) as entry:
                proof, faults = self._apply(running, after, action, on_disk, qos, raised is None)
                if edit.record != self.old:
                    save_record(head.link, edit.record)
                if not self.old:
                    Unfinished().write(head.link)
                if action or not drift.known:
                    partitions.remember(head.slurm, after.conf, head.link)
                if entry:
                    entry.proof = proof
        changed = bool(action or diff or repairs or edit.record != self.old)
        ending = RUN_SITE if self.dry_run else "This run has put that right."
        mended = [f"{each} {ending}" for each in (*repairs, *drift.edits)]
        warnings = [*edit.warnings, *mended, *([] if action else drift.undeclared), *plan.findings, *faults]
        return Outcome(changed, action, replace(edit, warnings=warnings), diff, plan)

    def _settle_killed_change(self) -> list[str]:
        left = Unfinished.read(self.head.link)
        if not (left.switch or left.held):
            return []
        from .recovery import settle

        return settle(self.head, left, self.timeout, self.dry_run)

    def _record_refusal(self, plan: Plan, before: Mapping[str, str], after: Configuration) -> None:
        from . import timeline

        if self.terms.records_refusal or not self.dry_run:
            timeline.refused(
                self.head, timeline.files_diff(before, after.files), plan.refusal, plan.recorded_jobs, plan.action
            )

    def _recording(
        self, plan: Plan, action: Action, before: Mapping[str, str], after: Configuration
    ) -> AbstractContextManager[Entry | None]:
        if not action and before == after.files:
            return nullcontext()
        from . import timeline

        diff = timeline.files_diff(before, after.files)
        return timeline.recording(self.head, "configuration", diff, action.name.lower(), plan.recorded_jobs)

    def _check_machine(self, record: Record) -> None:
        primary = record.controllers[0]
        if short_hostname() != primary.hostname:
            raise MusterError(
                f"This is not the primary controller {primary.name}, whose host name is {primary.hostname}. "
                "Run the task there, and check that its connection variables do not lead to another host."
            )

    def _reopen_partitions(self, running: Running) -> list[str]:
        """Opens the partitions that an interrupted run left closed, and gives a finding for each."""
        left = Unfinished.read(self.home)
        if running.slurm and left.partitions and not self.dry_run:
            partitions.reopen(running.slurm, self.home)
        return left.findings

    def _action(
        self, running: Running, after: Configuration, on_disk: Mapping[str, str], drifted: bool
    ) -> tuple[Running, Action]:
        """Where there is one, `before` also gets what slurmctld has from scontrol."""
        if not (running.slurm and running.before):
            return running, Action.RESTART_CONTROLLER
        # Only slurm.conf has a checksum, which counts comments too. Another file's edit may have been loaded.
        others_edited = any(on_disk.get(name) != text for name, text in after.files.items() if name != "slurm.conf")
        if (
            changes.action_for(running.before, after, self.abilities.release)
            or drifted
            or others_edited
            or not running.loaded
            or running.before.files.get("slurm.conf") != after.files["slurm.conf"]
        ):
            before = as_running(running.slurm, running.before)
            action = max(Action.RECONFIGURE, changes.action_for(before, after, self.abilities.release))
            return replace(running, before=before), action
        return running, Action.NONE

    def _apply(
        self,
        running: Running,
        after: Configuration,
        action: Action,
        on_disk: Mapping[str, str],
        qos: Collection[str],
        runs_job: bool,
    ) -> tuple[str, list[str]]:
        """Gives what the proof has shown, and the faults that it found and the change has not caused."""
        if not self.home.is_dir():
            self.home = Path(after.conf.get("StateSaveLocation"), HOME)
            make_state_folder(self.home.parent, after.conf.get("SlurmUser"))
            make_folder(self.home, 0o700)
        self.head.point_at(self.home)
        if not action:
            self.head.write_files(after.files, replacing=on_disk)
            return "", []
        from .activation import Activation
        from .applying import Applying
        from .care.switched_off import restore_journal

        # An upgrade, which raises timeouts, and a restore are in the midst of their own work on nodes and job ids.
        activation = Activation(self.head, self.abilities.release, self.timeout, runs_job and not restore_journal())
        applying = Applying(self.head, self.home, running, activation, self.terms.allow_stranding, self.cleanup)
        applying.apply(after, action, on_disk, qos)
        return activation.proof, activation.warnings
