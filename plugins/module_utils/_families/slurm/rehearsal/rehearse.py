"""Asks Slurm itself what a change would do, on a copy of the live queue."""

from __future__ import annotations

import gc
import re
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold_by_text
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.conffile import SlurmConf
from ...._drivers.slurm.replies import job_of
from ...._host.paths import ids_of
from ..account_effects import stranded_by_settings
from ..changes import Configuration
from ..head import Head
from ..shadow.files import WITHOUT_EXTRAS, Changes, Files
from ..shadow.state import State
from . import comparison, history, preemption, saved, shapes
from .accounts import Accounts
from .comparison import Faults, Questions
from .findings import AffectedJob, Findings
from .queue import FIELDS, Entry, Queue
from .stage import NotStartedError, Side, Stage, stage

_MOST_PEOPLE = 5
_WITHOUT_EXTRAS: Changes = {**WITHOUT_EXTRAS, "PlugStackConfig": None}
_NO = ("NO", "DOWN", "FALSE", "0")
_SCRIPT = "job_submit.lua"
# A script without these cannot want anything that a sandbox lacks, so its faults are its own.
_REACHES_OUT = re.compile(r"\b(io\.|os\.(execute|getenv|remove|rename|tmpname)|package\.|require|dofile|loadfile)")
_OWN_FAULT = re.compile(r" near ['<]|missing required function")
_SCRIPT_FAILED = re.compile(rf"error: .*({re.escape(_SCRIPT)}:\d+:.*)")


class _NeedsMoreError(MusterError):
    """job_submit.lua failed in a way that may be the sandbox's doing."""


def rehearse(
    head: Head,
    before: Configuration | None,
    after: Configuration,
    state_folder: Path,
    live: Slurm | None,
    coming_qos: Collection[str] | None = None,
) -> Findings:
    """Changes nothing. `before` is None on a first build, and `live` while slurmctld does not answer.

    `coming_qos` are made before the files are loaded. With None, any QOS that a partition newly names may be.
    """
    folder = head.installation.conf_dir
    proposed = Files(folder, {**dict.fromkeys(before.files if before else ()), **after.files})
    try:
        proposed.lines("slurm.conf")
    except MusterError as fault:
        return Findings(not_started=str(fault))
    try:
        rehearsal = _Rehearsal(head, _readable(folder, before), proposed, state_folder, live, coming_qos)
        with _without_collector():
            found = rehearsal.findings()
        return replace(found, judged_alone=bool(before) and rehearsal.is_alone)
    except (MusterError, OSError) as fault:
        return Findings(no_shadow=str(fault))


@contextmanager
def _without_collector() -> Iterator[None]:
    """A long queue is some 50,000 objects that all stay in use, and Python would walk through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _readable(folder: Path, before: Configuration | None) -> Files | None:
    with suppress(MusterError):
        if before and (files := Files(folder, before.files)).lines("slurm.conf"):
            return files
    return None


class _Rehearsal:
    def __init__(
        self,
        head: Head,
        today: Files | None,
        proposed: Files,
        state_folder: Path,
        live: Slurm | None,
        coming_qos: Collection[str] | None,
    ) -> None:
        self.head, self.today, self.proposed, self.folder, self.live = head, today, proposed, state_folder, live
        self.conf = (today or Files(proposed.folder, {"slurm.conf": None})).conf
        self.accounts = Accounts.of(self.conf, proposed.conf, state_folder, live, coming_qos)
        self.notes = self.accounts.left_out(self.conf, proposed.conf) if today else []
        self.usual = history.History()
        # What both shadows go without, since it cannot work in a sandbox.
        self.without: Changes = {}
        self.hosts: set[str] = set()
        self.has_accountless_jobs = False
        self.is_alone, self.script_error = not today, ""

    def findings(self) -> Findings:
        queue = self._look_at_cluster()
        try:
            found = self._despite_the_sandbox(queue)
        except NotStartedError as fault:
            return Findings(not_started=str(fault))
        return replace(found, not_rehearsed=[*self.notes, *found.not_rehearsed, *self.usual.left_out])

    def _look_at_cluster(self) -> Queue | None:
        if not self.live:
            return None
        with ThreadPoolExecutor() as pool:
            held = pool.submit(self.live.job_fields, FIELDS, "--states=all")
            usual = pool.submit(history.recent, self.live, self.conf, self.head.clock, held.result)
            if self.conf.get("MaxNodeCount") or any("state" in node for node in self.conf.nodes.values()):
                # A dynamic or a cloud node has an address that no file names.
                self.hosts = {node.address for node in self.live.nodes()}
            queue = Queue(map(Entry, held.result()))
            self.has_accountless_jobs = any(each[0].shown["Account"] == "(null)" for each in queue.alike.values())
            self.usual = usual.result()
        return queue

    def _despite_the_sandbox(self, queue: Queue | None) -> Findings:
        try:
            return self._compare(queue)
        except _NeedsMoreError as fault:
            others = [
                name for name in self.proposed.conf.get("JobSubmitPlugins").split(",") if not name.endswith("lua")
            ]
            self.without = {"JobSubmitPlugins": ",".join(others) or None}
            note = f"{_SCRIPT} was not rehearsed, since it may need files or sockets that a shadow lacks: {fault}."
        except NotStartedError as fault:
            if not self._stops_todays_too(str(fault)):
                raise
            self.without = _WITHOUT_EXTRAS
            if self._stops_todays_too(str(fault)):
                raise MusterError(f"In a sandbox, slurmctld does not start on today's files either: {fault}") from None
            note = (
                f"The site's plugins and scripts were not rehearsed, since they need more than a shadow has: {fault}."
            )
        self.notes.append(note)
        return self._compare(queue)

    def _stops_todays_too(self, words: str) -> bool:
        """The real slurmctld runs on today's files, so the same words from their shadow are the sandbox's doing."""
        if self.live and self.today:
            try:
                with self._stage(self.today, State.read(self.folder).with_folders_of(()), ()):
                    return False
            except NotStartedError as fault:
                return str(fault) == words
        return False

    def _compare(self, live_queue: Queue | None) -> Findings:
        """Requests are tried with no queue, so that what people have running now makes no difference to them."""
        state = saved.state_with(live_queue or Queue(), self.folder, self.head.clock)
        try:
            asked = self._questions(live_queue or self._saved_queue(state))
            if asked.queue.entries:
                with ThreadPoolExecutor() as pool:
                    meanwhile = pool.submit(self._try_requests, state.without_queue(), asked)
                    found, faults = self._try_queue(state, asked), meanwhile.result()
            else:
                found, faults = Findings(), self._try_requests(state.with_folders_of(()), asked)
        except NotStartedError as fault:
            if self._may_need_more() and "lua" in str(fault) and not _OWN_FAULT.search(str(fault)):
                raise _NeedsMoreError(str(fault)) from None
            raise
        if faults.commands and self._may_need_more():
            raise _NeedsMoreError(next(iter(faults.commands.values())))
        # A client's filter may have failed only for lack of what the sandbox hides.
        doomed = [] if _REACHES_OUT.search(self.proposed.text("cli_filter.lua")) else faults.stepless(asked.queue)
        return replace(
            found,
            jobs=[*found.jobs, *doomed],
            unusable_nodes=fold_by_text(faults.nodes),
            broken_commands=faults.commands,
            script_error=self.script_error,
            shapes=shapes.rejected(self.usual.shapes, faults.requests),
        )

    def _try_requests(self, state: State, asked: Questions) -> Faults:
        faults = self._requests_of_proposal(state, asked)
        if not faults or comparison.are_plainly_too_long(faults, self.usual.in_line):
            return faults
        return self._only_new(faults, state, asked)

    def _requests_of_proposal(self, state: State, asked: Questions) -> Faults:
        with self._stage(self.proposed, state, asked.users) as proposal:
            proposal.schedule([])
            faults = comparison.requests_of_proposal(proposal, asked, self.conf.nodes)
            self._read_script_error(proposal.copy.log())
        return faults

    def _only_new(self, faults: Faults, state: State, asked: Questions) -> Faults:
        try:
            with self._stage(self.today, state, asked.users) as today:
                today.schedule([])
                return faults.without(comparison.requests_of_today(today, asked, faults))
        except NotStartedError:
            # With nothing to compare, nothing can be said to have stopped working.
            self.is_alone = True
            return Faults()

    def _read_script_error(self, log: str) -> None:
        if not (failure := _SCRIPT_FAILED.search(log)):
            return
        if self._may_need_more():
            raise _NeedsMoreError(failure[1])
        if not self.today or self.today.text(_SCRIPT) != self.proposed.text(_SCRIPT):
            self.script_error = failure[1]

    def _try_queue(self, whole: State, asked: Questions, may_look_again: bool = True) -> Findings:
        queue, state = asked.queue, whole.with_folders_of(asked.with_script)
        last_save = saved.last_save(self.folder)
        with self._stage(self.proposed, state, asked.users) as proposal:
            proposal.schedule(queue.standing_for_all)
            exposed = []
            if self.live and preemption.is_on({"PreemptMode": proposal.conf.get("PreemptMode")}):
                running = [job_of(dict(job.shown)) for job in queue.entries.values() if job.runs]
                exposed = preemption.exposed(self.live, proposal.copy.slurm, running)
            faults, unjudged = comparison.jobs_of_proposal(proposal, asked)
            needs_today = faults and not (self.live and comparison.are_plainly_new(faults, proposal, queue))
        if needs_today:
            faults, is_behind = self._without_todays(faults, state, asked)
            if is_behind and self.live and may_look_again:
                saved.await_next_save(self.folder, last_save, self.head.clock)
                return self._try_queue(State.read(self.folder), asked, may_look_again=False)
        jobs = [*faults.jobs(queue), *self._stranded_by_accounts(queue), *exposed]
        labels = some_of(job.shown["JobArrayID"] for job in unjudged)
        note = f"Whether job {labels} could still start is not known, since other jobs hid the reason."
        first_of_each = [*{job.label: job for job in reversed(jobs)}.values()][::-1]
        return Findings(jobs=first_of_each, not_rehearsed=[note] if labels else [])

    def _without_todays(self, faults: Faults, state: State, asked: Questions) -> tuple[Faults, bool]:
        """What only the proposal does to jobs, and whether the state was behind the live queue."""
        try:
            with self._stage(self.today, state, asked.users) as today:
                today.schedule(asked.queue.standing_for_all)
                is_behind = any(today.is_behind(asked.queue.entries[job]) for job in (*faults.lost, *faults.stuck))
                return faults.without(comparison.jobs_of_today(today, asked, faults)), is_behind
        except NotStartedError:
            self.is_alone = True
            return faults, False

    def _stranded_by_accounts(self, queue: Queue) -> list[AffectedJob]:
        """Our own check stands in for the rules that the shadows went without."""
        if not (self.live and self.accounts.has_copy and self.accounts.left_out(self.conf, self.proposed.conf)):
            return []
        jobs = [job_of(dict(job.shown)) for job in queue.entries.values()]
        try:
            return stranded_by_settings(self.live, jobs, self.proposed.conf)
        except MusterError as fault:
            self.notes.append(f"The queued jobs were not checked against the accounts: {str(fault).rstrip('.')}.")
            return []

    def _saved_queue(self, state: State) -> Queue:
        """While slurmctld is down, only a shadow can read the queue."""
        if "job_state" not in state.files:
            return Queue()
        with suppress(NotStartedError), self._stage(self.today, state, ()) as today:
            return Queue.saved_in(today.copy.slurm)
        self.is_alone, started = True, int(self.head.clock.now())
        with self._stage(self.proposed, state, ()) as proposal:
            return Queue.saved_in(proposal.copy.slurm, started)

    def _questions(self, queue: Queue) -> Questions:
        usual = [shape.request for shape in self.usual.shapes]
        users = dict.fromkeys([*(each.user for each in usual), *(job.user for job in queue.entries.values())])
        # A site's script often lets root through at once.
        people = [user for user in users if user != "root" and ids_of(user)][:_MOST_PEOPLE]
        lacks_pmix = "pmix" in self.proposed.conf.get("MpiDefault") and not self.head.installation.has_pmix()
        # The controller need not have the library that the nodes and the login hosts have.
        srun_options = ("--mpi=none",) if lacks_pmix else ()
        keys, partitions = ("defmempercpu", "defmempernode"), self.conf.partitions.values()
        memories = {*map(self.conf.get, keys), *(each.get(key, "") for each in partitions for key in keys)}
        return Questions(queue, people, usual, memories, srun_options)

    def _spares_accountless_jobs(self, conf: SlurmConf) -> bool:
        """Where associations are enforced, a queued job with no account starts only without EnforcePartLimits."""
        return self.has_accountless_jobs and bool(conf.get("AccountingStorageEnforce")) and not self.accounts.doubt

    def _may_need_more(self) -> bool:
        is_loaded = "lua" in self.proposed.conf.get("JobSubmitPlugins") and not self.without
        return is_loaded and bool(_REACHES_OUT.search(self.proposed.text(_SCRIPT)))

    def _stage(self, files: Files | None, state: State, users: Collection[str]) -> AbstractContextManager[Stage]:
        if not files:
            raise NotStartedError("there are no files of today's")
        is_as_saved = files is self.today and bool(self.live)
        if files is self.proposed:
            # slurmctld keeps a node's saved GRES until its slurmd reports the new, which none does here.
            old, new = self.conf.nodes, self.proposed.conf.nodes
            state = state.without_nodes([n for n in old if n in new and old[n].get("gres") != new[n].get("gres")])
        if self.without is _WITHOUT_EXTRAS:
            # Slurm refuses that file if it has a setting of a plugin which is not loaded.
            files = Files(files.folder, {**files.proposed, "acct_gather.conf": None})
        files, changes = self.accounts.for_shadow(files)
        if files.conf.get("EnforcePartLimits", "NO").upper() in _NO and not self._spares_accountless_jobs(files.conf):
            # Otherwise --test-only accepts a job that could never start.
            changes = {**changes, "EnforcePartLimits": "ANY"}
        return stage(self.head, Side(files, {**changes, **self.without}, is_as_saved), state, users, self.hosts)
