"""The one writer: locks, merges, renders, applies and verifies, and keeps the record and the files together."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..._core.errors import MusterError, some_of
from ..._core.files import make_folder
from ..._core.hostlist import fold
from ..._core.reporting import file_diff
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.lifecycle import UPGRADE_REASON
from ..._engine.resources.base import RUN_SITE
from ..._host.network import short_hostname
from . import changes, defaults, partitions, programs, timeouts
from .accountless import sparing_accountless_jobs
from .activation import Activation, nodes_held, slurmd_listens
from .changes import Action, Configuration, as_running
from .hazards import Queue, check_harmless, hazards, reshaping
from .head import Head, check_has_queue, check_room, check_state_can_move, make_state_folder
from .record import HOME, Record, save_record
from .render import render
from .request import Edit
from .unfinished import Unfinished
from .validation import validate


@dataclass(frozen=True)
class Outcome:
    changed: bool
    action: Action
    edit: Edit
    diff: list[dict[str, str]] = field(default_factory=list)


def transact(
    head: Head,
    change: Callable[[Record], Edit],
    *,
    state_folder: str = defaults.STATE_FOLDER,
    timeout: float = 120,
    dry_run: bool = False,
    qos: Collection[str] = (),
    asked_nodes: Collection[str] | None = None,
) -> Outcome:
    """Applies `change` to the record, and makes the cluster run the result.

    `qos` are made first where they are missing, since slurmctld exits on a partition that names an unknown one.
    `asked_nodes` have the programs that the configuration names. If no node was asked, this host stands in for them.
    """
    with head.locked(), ExitStack() as cleanup:
        return _Transaction(head, head.home(state_folder), timeout, dry_run, cleanup).run(change, qos, asked_nodes)


def raise_timeouts(head: Head, keys: Collection[str]) -> Outcome:
    """Has the cluster run with these timeouts raised, and any other put back. Any other transaction puts all back.

    The files are not rendered anew, since the nodes may have another release than the controller.
    """
    with head.locked(), ExitStack() as cleanup:
        return _Transaction(head, head.home(defaults.STATE_FOLDER), 120, False, cleanup).run(Edit, (), None, keys)


def _may_be_away(node: NodeStatus, conf: SlurmConf) -> bool:
    """slurmctld's word is not enough, since it pings seldom while SlurmdTimeout is high."""
    is_in_doubt = not (node.takes_jobs and node.responding)
    return node.reason == UPGRADE_REASON or (is_in_doubt and not slurmd_listens(node, conf))


class _Transaction:
    def __init__(self, head: Head, home: Path, timeout: float, dry_run: bool, cleanup: ExitStack) -> None:
        self.head, self.home, self.dry_run, self.cleanup = head, home, dry_run, cleanup
        self.abilities = head.abilities()
        self.activation = Activation(head, self.abilities.release, timeout)
        self.old = head.record_in(home)
        # While slurmctld answers: a client that reaches it, and whether it runs exactly `before`.
        self.slurm: Slurm | None = None
        self.loaded = False
        self.before = head.configuration(self.old.files) if self.old else None

    def run(
        self,
        change: Callable[[Record], Edit],
        qos: Collection[str],
        asked_nodes: Collection[str] | None,
        raised: Collection[str] | None = None,
    ) -> Outcome:
        edit = change(self.old or Record())
        edit = self._rendered(edit) if raised is None else self._with_timeouts(edit, raised)
        self._check_machine(edit.record)
        self._find_what_runs()
        repairs = self._reopen_partitions()
        edit = self._sparing_accountless_jobs(self._without_reshaping_busy_nodes(edit))
        drift = partitions.drift(self.slurm, self._last_good().conf, self.home) if self.slurm else partitions.Drift()
        edit = self._keeping_closed_partitions(edit, bool(drift.edits))
        edit = self._keeping_timeouts(edit, raised or ())
        after = self.head.configuration(edit.record.files)
        on_disk = self.head.files_on_disk({**(self.old.files if self.old else {}), **after.files})
        action = self._action(after, on_disk, bool(drift.edits))
        if self.old and changes.action_for(self._last_good(), after, self.abilities.release) is Action.RESTART_ALL:
            edit = replace(edit, record=replace(edit.record, slurmd_generation=self.old.slurmd_generation + 1))
        if action:
            self._check(after, edit.record, asked_nodes)
        if not self.dry_run:
            self._apply(after, action, on_disk, qos)
            if edit.record != self.old:
                save_record(self.head.link, edit.record)
            if not self.old:
                Unfinished().write(self.head.link)
            if action or not drift.known:
                partitions.remember(self.head.slurm, after.conf, self.head.link)
        diff = [
            file_diff(self.head.installation.conf_dir / name, on_disk.get(name), after.files.get(name))
            for name in {**after.files, **on_disk}
            if on_disk.get(name) != after.files.get(name)
        ]
        changed = bool(action or diff or repairs or edit.record != self.old)
        ending = RUN_SITE if self.dry_run else "This run has put that right."
        mended = [f"{each} {ending}" for each in (*repairs, *drift.edits)]
        warnings = [*edit.warnings, *mended, *([] if action else drift.undeclared)]
        return Outcome(changed, action, replace(edit, warnings=warnings), diff)

    def _reopen_partitions(self) -> list[str]:
        """Opens the partitions that an interrupted run left closed, and gives a finding for each."""
        left = Unfinished.read(self.home)
        if self.slurm and left.partitions and not self.dry_run:
            partitions.reopen(self.slurm, self.home)
        return left.findings

    def _keeping_closed_partitions(self, edit: Edit, drifted: bool) -> Edit:
        """Adds KeepPartState to an adopted cluster, but only with a change that would open a closed partition."""
        if edit.record.defaults or not (self.slurm and self.old):
            return edit
        if (drifted or edit.record.files != self.old.files) and partitions.closed(self.slurm, self._last_good().conf):
            return self._rendered(replace(edit, record=replace(edit.record, keeps_partition_states=True)))
        return edit

    def _sparing_accountless_jobs(self, edit: Edit) -> Edit:
        if not self.old:
            return edit
        spared = sparing_accountless_jobs(edit, self.slurm, self._last_good().conf, self.abilities)
        return spared if spared.record == edit.record else self._rendered(spared)

    def _keeping_timeouts(self, edit: Edit, raised: Collection[str]) -> Edit:
        """SlurmdTimeout stays raised while a node that has jobs may be without its slurmd."""
        if self.slurm and self.old and timeouts.SLURMD in timeouts.raised_in(self.old.files) - set(raised):
            conf = self._last_good().conf
            if away := [node.name for node in self.slurm.nodes() if node.allocated_cpus and _may_be_away(node, conf)]:
                warning = (
                    f"SlurmdTimeout stays raised, or the jobs on {fold(away)} would end while slurmd is away there. "
                    "Run upgrade again."
                )
                edit, raised = replace(edit, warnings=[*edit.warnings, warning]), [*raised, timeouts.SLURMD]
        return self._with_timeouts(edit, raised) if raised else edit

    def _with_timeouts(self, edit: Edit, raised: Collection[str]) -> Edit:
        files = timeouts.with_raised(edit.record.files, raised, lambda files: self.head.configuration(files).conf)
        return replace(edit, record=replace(edit.record, files=files))

    def _rendered(self, edit: Edit) -> Edit:
        return replace(edit, record=replace(edit.record, files=render(edit.record, self.abilities)))

    def _last_good(self) -> Configuration:
        return self.head.configuration(self.old.files if self.old else {})

    def _check_machine(self, record: Record) -> None:
        primary = record.controllers[0]
        if short_hostname() != primary.hostname:
            raise MusterError(
                f"This is not the primary controller {primary.name}, whose host name is {primary.hostname}. "
                "Run the task there, and check that its connection variables do not lead to another host."
            )

    def _find_what_runs(self) -> None:
        """Finds the configuration that slurmctld runs.

        The file on disk may have been edited, or even loaded, by hand, so the daemon is asked.
        """
        if not self.old or not self.head.systemd.unit("slurmctld").active:
            return
        on_disk = self.head.files_on_disk(self.old.files)
        candidates = [self.old.files] if on_disk == self.old.files else [self.old.files, on_disk]
        clients = [(files, self.cleanup.enter_context(self.head.client_on(files))) for files in candidates]
        timeout = self.activation.timeout
        outcome = self.head.systemd.await_ready(
            "slurmctld", lambda: any(c.primary_answers() for f, c in clients), timeout
        )
        if outcome == "exited":
            return
        if outcome:
            raise MusterError(f"slurmctld is running and {outcome}. Check munge and its log, or stop it and run again.")
        answering = [(files, client) for files, client in clients if client.primary_answers()]
        matching = [(files, client) for files, client in answering if client.runs_this_file()]
        files, self.slurm = (matching or answering)[0]
        self.before, self.loaded = self.head.configuration(files), bool(matching)

    def _without_reshaping_busy_nodes(self, edit: Edit) -> Edit:
        """Leaves out changes to a busy node's hardware.

        That node fails alone, and the rest of the change goes ahead.
        """
        if not (self.slurm and self.old):
            return edit
        reshaped = changes.reshaped_nodes(self._last_good(), self.head.configuration(edit.record.files))
        jobs = self.slurm.jobs() if reshaped else []
        nodes, failed = dict(edit.record.nodes), dict(edit.failed_nodes)
        for name in reshaped:
            if name in self.old.nodes and (there := [job.label for job in jobs if name in job.nodes]):
                nodes[name] = self.old.nodes[name]
                failed[name] = (
                    f"Changing the processors or GRES of {name} would end job {some_of(there)}. "
                    "Its definition is kept. Drain it, and run again when it is empty."
                )
        if failed == edit.failed_nodes:
            return edit
        return self._rendered(replace(edit, record=replace(edit.record, nodes=nodes), failed_nodes=failed))

    def _action(self, after: Configuration, on_disk: Mapping[str, str], drifted: bool) -> Action:
        if not (self.slurm and self.before):
            return Action.RESTART_CONTROLLER
        action = changes.action_for(self.before, after, self.abilities.release)
        # Only slurm.conf has a checksum, which counts comments too. Another file's edit may have been loaded.
        others_edited = any(on_disk.get(name) != text for name, text in after.files.items() if name != "slurm.conf")
        if (
            action
            or drifted
            or others_edited
            or not self.loaded
            or self.before.files.get("slurm.conf") != after.files["slurm.conf"]
        ):
            self.before = as_running(self.slurm, self.before)
            return max(Action.RECONFIGURE, changes.action_for(self.before, after, self.abilities.release))
        return Action.NONE

    def _check(self, after: Configuration, record: Record, asked_nodes: Collection[str] | None) -> None:
        if self.home.is_dir():
            check_room(self.home.parent)
        if self.old and not self.slurm:
            check_has_queue(self.home.parent)
        if self.head.installation.find("scontrol") or not self.dry_run:
            validate(self.head, after, self.slurm.config() if self.slurm else ())
        if self.before:
            changes.check_identity(self._last_good(), after)
            if self.slurm:
                check_harmless([*hazards(self.before, after), *reshaping(self.before, after)], Queue(self.slurm))
        if self.old:
            self._check_programs(self._last_good(), after, record, asked_nodes)
        new_state = Path(after.conf.get("StateSaveLocation"))
        if self.home.is_dir() and self.home.parent.resolve() != new_state.resolve():
            check_state_can_move(self.home.parent, new_state, self.old or record)

    def _check_programs(
        self, before: Configuration, after: Configuration, record: Record, asked_nodes: Collection[str] | None
    ) -> None:
        parts = programs.EVERY_PART if asked_nodes is None else ["primary"]
        programs.check_this_host_has(programs.added(before.conf, after.conf, parts), self.head.installation.conf_dir)
        if asked_nodes is not None and self.slurm:
            new = programs.added(before.conf, after.conf, ["compute"]) | programs.added_files(before, after)
            programs.check_nodes_were_asked(new, record.nodes.keys() - set(asked_nodes), self.slurm)

    def _apply(self, after: Configuration, action: Action, on_disk: Mapping[str, str], qos: Collection[str]) -> None:
        if not self.home.is_dir():
            self.home = Path(after.conf.get("StateSaveLocation"), HOME)
            make_state_folder(self.home.parent, after.conf.get("SlurmUser"))
            make_folder(self.home, 0o700)
        self.head.point_at(self.home)
        if not action:
            self.head.write_files(after.files, replacing=on_disk)
            return
        self._await_database(after)
        if named := [name for name in qos if name in after.conf.partition_qos]:
            with self.head.client_on(after.files) as slurm:
                slurm.change_accounting([f"add qos {name}" for name in named])
        if not self.before:
            Unfinished(building=True).write(self.home)
            self.activation.switch(None, after, action, self.home, {})
            return
        self._switch(self.before, after, action, on_disk)

    def _switch(self, before: Configuration, after: Configuration, action: Action, on_disk: Mapping[str, str]) -> None:
        found = [*hazards(before, after), *reshaping(before, after)]
        if not self.slurm and found:
            # Only a running slurmctld can say which jobs there are.
            self.head.write_files(before.files, replacing=on_disk)
            self.activation.load(before.conf, Action.RESTART_CONTROLLER, {})
            self.slurm = self.cleanup.enter_context(self.head.client_on(before.files))
            partitions.reopen(self.slurm, self.home)
        if not self.slurm:
            self.activation.switch(before, after, action, self.home, {})
            partitions.reopen(self.head.slurm, self.head.link)
            partitions.follow_declared_states(self.head.slurm, before.conf, after.conf)
            return
        reshaped = set(changes.reshaped_nodes(before, after))
        held = nodes_held(self.head, self.slurm, reshaped, until_joined=action is Action.RESTART_ALL)
        # No new job may slip in between the last look and the change.
        shut = {name for hazard in found for name in hazard.partitions}
        with held, partitions.shut_meanwhile(self.head, self.slurm, shut, before.conf, after.conf) as closed:
            check_harmless(found, Queue(self.slurm))
            self.activation.switch(before, after, action, self.home, closed)

    def _await_database(self, after: Configuration) -> None:
        """Waits for a new slurmdbd to answer.

        slurmctld exits if it starts with no answer from slurmdbd and nothing cached from an earlier one.
        """
        keys = ("AccountingStorageType", "AccountingStorageHost", "AccountingStoragePort", "AccountingStorageTRES")
        same = self.before and all(self.before.conf.get(key) == after.conf.get(key) for key in keys)
        if same or not after.conf.get("AccountingStorageType").endswith("slurmdbd"):
            return
        with self.head.client_on(after.files) as slurm:
            for _poll in self.head.clock.polls(self.activation.timeout):
                if not (fault := slurm.database_fault()):
                    self._check_database_knows_cluster(slurm, after)
                    return
        raise MusterError(
            f"slurmdbd at {after.conf.get('AccountingStorageHost')} gave no answer within {self.activation.timeout:g} "
            f"s: {fault}. The configuration is unchanged. Check slurmdbd there, and that this host reaches its port."
        )

    def _check_database_knows_cluster(self, slurm: Slurm, after: Configuration) -> None:
        had_one = self.before and self.before.conf.get("AccountingStorageType").endswith("slurmdbd")
        if had_one and [after.conf.get("ClusterName").lower()] not in slurm.accounting_rows("cluster", ["Cluster"]):
            raise MusterError(
                f"Refused: slurmdbd at {after.conf.get('AccountingStorageHost')} does not know this cluster, whose "
                "accounts and history would stay behind. The configuration is unchanged. Load a dump of the old "
                "database there, or keep the old host in slurm_database."
            )
