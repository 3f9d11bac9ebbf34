"""What shows that the cluster works on a configuration that slurmctld has loaded."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import field

from ..._core.errors import MusterError, some_of
from ..._core.hostlist import fold, fold_by_text
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import REEXEC_RELEASE, release_of
from ..._drivers.slurm.replies import NodeStatus
from ..._drivers.slurm.trial_job import TrialJobs
from ..._engine.lifecycle import JOIN_REASON
from . import job_scripts
from .changes import CUTS_OFF_SLURMD, Action, Configuration, changed_keys, reshaped_nodes
from .harm import has_word
from .head import Head, slurmd_listens
from .unfinished import NodesBefore, Unfinished

_SAMPLE_SIZE = 8
_SLURMD_SECONDS = 30
# How long a slurmd that cannot take its new configuration needs to exit, before 23.11.
_OLD_SLURMD_SECONDS = 2
# The nodes that are still to register are waited for until none has for this long, unless they are in the sample.
_QUIET_SECONDS = 2
# systemd starts a slurmd again after 5 s.
_RETURN_SECONDS = 15
# No other job starts meanwhile, so a slower prolog or epilog is not waited for.
_JOB_SECONDS, _EPILOG_SECONDS = 15, 5
_MOST_NODES_TRIED = 2
_LEAST_MB, _MOST_MB = 32, 256
# Slurm's own reasons for a drain. Any other is an admin's, a health check's, or declared.
_FOR_A_REGISTRATION = re.compile(r"Low (socket|CPUs|RealMemory|TmpDisk)|CoreSpec differ|gres/")
_TOO_LITTLE = re.compile(r"Low |CoreSpec differ|count")
_FOR_A_JOB = re.compile(r"(Prolog|Epilog|Job env setup) error|Prolog/Epilog failure|batch job complete failure")
_ASLEEP = {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}
_FLAGS_OF_A_FREE_NODE = {"CLOUD", "DYNAMIC_NORM", "DYNAMIC_FUTURE", "PLANNED"}
_RUN_AROUND_A_JOB = ("Prolog", "PrologSlurmctld", "TaskProlog", "TaskEpilog", "PlugStackConfig")
_CAN_DRAIN = {
    *("prolog", "epilog", "prologflags", "prologepilogtimeout", "plugstackconfig", "plugstack.conf"),
    *job_scripts.VARIABLES,
}
# A job may fail while slurmctld has a new value of these, and slurmd still the old one.
_SHARED_WITH_SLURMD = re.compile(r".*(type|types|plugin|plugindir|flags|parameters|params|default|\.conf)")
_TO_THE_DATABASE = re.compile(r"accountingstorage(?!enforce|tres).*|auth.*")


@dataclass(frozen=True)
class Faults:
    """Each with its words. The first three are by node."""

    silent: dict[str, str] = field(default_factory=dict)
    invalid: dict[str, str] = field(default_factory=dict)
    launches: dict[str, str] = field(default_factory=dict)
    database: str = ""

    def __bool__(self) -> bool:
        return self != Faults()

    def without(self, other: Faults) -> Faults:
        return Faults(
            {name: words for name, words in self.silent.items() if name not in other.silent},
            {name: words for name, words in self.invalid.items() if name not in other.invalid},
            {name: words for name, words in self.launches.items() if name not in other.launches},
            "" if other.database else self.database,
        )

    def __str__(self) -> str:
        parts = [
            *(f"slurmd on {names} did not come up ({words})" for names, words in fold_by_text(self.silent).items()),
            *(f"slurmctld found {names} invalid ({words})" for names, words in fold_by_text(self.invalid).items()),
            *(f"a job failed on {names} ({words})" for names, words in fold_by_text(self.launches).items()),
            *([f"slurmdbd gave no answer ({self.database})"] if self.database else []),
        ]
        return some_of(parts, 5, "; ")


def nodes_before(slurm: Slurm, before: Configuration, after: Configuration) -> NodesBefore:
    if changed_keys(before, after) & CUTS_OFF_SLURMD:
        return NodesBefore()
    staying = [node for node in slurm.nodes() if node.name in after.conf.nodes or node.dynamic]
    awake = [node for node in staying if node.responding and _is_in_use(node)]
    unjudged = set(reshaped_nodes(before, after))
    redefined = {name for name, node in after.conf.nodes.items() if node != before.conf.nodes.get(name)}
    touched = redefined | unjudged
    if not _is_configless(after):
        unjudged |= redefined
    sound = [node for node in awake if node.takes_jobs and "INVALID_REG" not in node.flags]
    fixed = [node for node in awake if node.name in after.conf.nodes]
    # The busy ones have most to lose, and a line that only some nodes read must not hide behind the others.
    kinds = (fixed, [node for node in fixed if node.allocated_cpus], [node for node in fixed if node.name in touched])
    sampled = {node.name: node for kind in kinds for node in kind[:_SAMPLE_SIZE]}.values()
    return NodesBefore(
        {node.name: node.slurmd_started or 0 for node in sound if node.name not in unjudged},
        [node for node in sampled if slurmd_listens(node, before.conf)],
        {node.name: node.reason for node in staying if "DRAIN" in node.flags and not _is_slurms(node.reason)},
    )


def _is_in_use(node: NodeStatus) -> bool:
    return node.state != "FUTURE" and _ASLEEP.isdisjoint(node.flags)


def _has_moved(name: str, before: Configuration, after: Configuration) -> bool:
    old, new = (each.conf.nodes.get(name, {}) for each in (before, after))
    return any(old.get(key) != new.get(key) for key in ("nodeaddr", "nodehostname", "port"))


def _is_configless(configuration: Configuration) -> bool:
    return "enable_configless" in configuration.conf.get("SlurmctldParameters").lower()


def _is_slurms(reason: str) -> bool:
    return bool(_FOR_A_REGISTRATION.match(reason) or _FOR_A_JOB.match(reason))


class Proof:
    """Of one change. `said` is what it has shown, for the timeline."""

    def __init__(
        self, head: Head, release: tuple[int, int], before: Configuration, after: Configuration, nodes: NodesBefore
    ) -> None:
        self.head, self.release, self.before, self.after, self.nodes = head, release, before, after, nodes
        self.slurm = TrialJobs(head.installation)
        self.keys = changed_keys(before, after)
        self.said = "slurmctld answers."
        # The sampled slurmds that must take the change, with their start times. A moved node may be another machine.
        self.expected = {
            node.name: node.slurmd_started or 0
            for node in nodes.sample
            if (node.takes_jobs or node.reason == JOIN_REASON) and not _has_moved(node.name, before, after)
        }
        self.watched = {*nodes.sound, *self.expected}
        self.were_invalid: set[str] = set()

    def await_a_slurmd(self) -> None:
        """Raises unless one of the sampled slurmds survives.

        Nodes that stay silent for SlurmdTimeout lose their jobs, so a file that kills slurmd must not stay.
        """
        sample, clock = self.nodes.sample, self.head.clock
        if not sample:
            return
        started = {node.name: node.slurmd_started for node in sample}
        if self.release < REEXEC_RELEASE:
            clock.sleep(_OLD_SLURMD_SECONDS)
        for _poll in clock.polls(_SLURMD_SECONDS, longest_pause=1):
            if self.release < REEXEC_RELEASE:
                survived = any(slurmd_listens(node, self.after.conf) for node in sample)
            else:
                now = (node for node in self.slurm.nodes() if node.name in started)
                survived = any(node.slurmd_started not in (None, started[node.name]) for node in now)
            if survived:
                return
        raise MusterError(
            f"slurmd did not come up on the new configuration within {_SLURMD_SECONDS} s on any of {fold(started)}. "
            "Its log there has the reason."
        )

    def faults(self, action: Action, with_job: bool) -> Faults:
        """What is wrong on the new configuration. Whether the change is the cause is for `faults_without_change`."""
        has_database = self.after.conf.get("AccountingStorageType").endswith("slurmdbd")
        if has_database and any(map(_TO_THE_DATABASE.fullmatch, self.keys)) and (words := self.slurm.database_fault()):
            return Faults(database=words)
        is_shared = any(map(_SHARED_WITH_SLURMD.fullmatch, self.keys))
        if action is Action.RESTART_ALL and (is_shared or self.keys & CUTS_OFF_SLURMD):
            self.said = "slurmctld answers. No job was tried, since the nodes take this change only as slurmd restarts."
            return Faults()
        started = {**self.nodes.sound, **(self.expected if action is not Action.RESTART_ALL else {})}
        watched = self._await_registrations(started)
        nodes = [node for node in watched if node.name in self.nodes.sound]
        reloaded = {node.name: node for node in nodes if self._has_reloaded(node, started)}
        judged = [node for node in watched if node.name in self.nodes.sound or self._is_reshaped_wrongly(node)]
        found = Faults(self._silent(watched) if action is not Action.RESTART_ALL else {}, _invalid(judged))
        self.said = "The daemons answer, and no node has become invalid."
        if not with_job:
            return found
        if not _is_configless(self.after) and is_shared:
            self.said += " No job was tried, since the nodes get their files later."
            return found
        if self.keys & _CAN_DRAIN and (drained := [node for node in nodes if _FOR_A_JOB.match(node.reason)]):
            # By a job that has ended meanwhile, or by the tiny job of a run that was killed.
            return Faults(found.silent, found.invalid, {each.name: _drained(each) for each in drained})
        free = self._free(node for node in reloaded.values() if node.name not in found.silent)
        if not free:
            self.said += " No node was free for a job."
        return Faults(found.silent, found.invalid, self._launches(free[:_MOST_NODES_TRIED], self.after, False))

    def faults_without_change(self, found: Faults) -> Faults:
        """Those of `found` that are there on the old configuration too, which slurmctld must have loaded again."""
        for _poll in self.head.clock.polls(_RETURN_SECONDS):
            nodes = self.slurm.nodes()
            if not (silent := self._silent(node for node in nodes if node.name in found.silent)):
                break
        tried = [node for node in nodes if node.name in found.launches][:_MOST_NODES_TRIED]
        return Faults(
            silent,
            _invalid(node for node in nodes if node.name in found.invalid),
            self._launches(tried, self.before, True),
            found.database and self.slurm.database_fault(),
        )

    def start_times(self) -> dict[str, int]:
        """To tell afterwards which slurmds have taken the next load. It also notes who is invalid until then."""
        with suppress(MusterError):
            nodes = [node for node in self.slurm.nodes() if node.name in self.watched]
            self.were_invalid = set(_invalid(nodes))
            return {node.name: node.slurmd_started or 0 for node in nodes}
        return {}

    def await_reload(self, started: Mapping[str, int]) -> None:
        if started and self.release < REEXEC_RELEASE:
            self.head.clock.sleep(_OLD_SLURMD_SECONDS)
        self._await_registrations(started)

    def lift_drains(self) -> None:
        """Lifts the drains that Slurm has made since the change began. An invalid node must first register anew."""
        if not (self.watched or self.nodes.drain_reasons):
            return
        for _poll in self.head.clock.polls(_RETURN_SECONDS, longest_pause=0.5):
            nodes = self.slurm.nodes()
            if not _invalid(node for node in nodes if node.name in self.watched):
                break
        valid = (node for node in nodes if "DRAIN" in node.flags and "INVALID_REG" not in node.flags)
        drained = [node for node in valid if _is_slurms(node.reason) or node.name in self.were_invalid]
        lifted = {node.name for node in drained if node.name in self.nodes.sound}
        self.slurm.resume(lifted)
        for node in drained:
            # slurmctld writes over the reason of a drained node that it finds invalid.
            if reason := self.nodes.drain_reasons.get(node.name):
                self.slurm.drain([node.name], reason)
        # A resumed node gets no job until slurmctld has pinged it.
        for _poll in self.head.clock.polls(_RETURN_SECONDS, longest_pause=0.3) if lifted else ():
            if all(node.responding for node in self.slurm.nodes() if node.name in lifted):
                break

    def _is_reshaped_wrongly(self, node: NodeStatus) -> bool:
        """Less hardware than declared is also what a slurmd reports that has yet to be given its files."""
        was_valid = any(each.name == node.name and "INVALID_REG" not in each.flags for each in self.nodes.sample)
        has_new_files = (
            _is_configless(self.after) and self._reloads_anew(node) and self._has_reloaded(node, self.expected)
        )
        return was_valid and has_new_files and not _TOO_LITTLE.search(node.reason)

    def _reloads_anew(self, node: NodeStatus) -> bool:
        """Whether its slurmd takes a change as a new process. An upgrade may have left it an older one."""
        return min(self.release, release_of(node.version) if node.version else self.release) >= REEXEC_RELEASE

    def _has_reloaded(self, node: NodeStatus, started: Mapping[str, int]) -> bool:
        return not self._reloads_anew(node) or node.slurmd_started not in (None, started[node.name])

    def _await_registrations(self, started: Mapping[str, int]) -> list[NodeStatus]:
        clock = self.head.clock
        nodes: list[NodeStatus] = []
        awaited, last_news = set(started), clock.monotonic()
        for _poll in clock.polls(_SLURMD_SECONDS, longest_pause=0.3) if started else ():
            nodes = [node for node in self.slurm.nodes() if node.name in started and _is_in_use(node)]
            earlier, awaited = awaited, {node.name for node in nodes if not self._has_reloaded(node, started)}
            if awaited != earlier:
                last_news = clock.monotonic()
            is_quiet = clock.monotonic() - last_news >= _QUIET_SECONDS
            if not awaited or (is_quiet and awaited.isdisjoint(self.expected)):
                break
        return nodes

    def _silent(self, nodes: Iterable[NodeStatus]) -> dict[str, str]:
        """A newer slurmd that cannot take its files carries on with the old ones, and dies at its next start."""

        def has_taken_it(node: NodeStatus) -> bool:
            if self._reloads_anew(node):
                return self._has_reloaded(node, self.expected)
            return slurmd_listens(node, self.before.conf)

        left = (node for node in nodes if node.name in self.expected and not has_taken_it(node))
        return {node.name: "its log there has the reason" for node in left}

    def _free(self, nodes: Iterable[NodeStatus]) -> list[NodeStatus]:
        """Those where a user's job could start now, the best first."""
        conf = self.after.conf
        opened = {*Unfinished.read(self.head.link).partitions}
        opened |= {each.name for each in self.slurm.partitions() if each.state == "UP"}
        may_preempt = conf.get("PreemptType", "preempt/none").lower() != "preempt/none"

        def is_free(node: NodeStatus) -> bool:
            if node.state not in ("IDLE", "MIXED") or set(node.flags) - _FLAGS_OF_A_FREE_NODE:
                return False
            # A newer srun cannot start a task under an older slurmd.
            if opened.isdisjoint(node.partitions) or (node.version and release_of(node.version) != self.release):
                return False
            if may_preempt:
                return not (node.allocated_cpus or node.allocated_memory_mb)
            has_memory = not node.allocated_memory_mb or node.memory_mb - node.allocated_memory_mb >= _LEAST_MB
            return node.allocated_cpus < node.cpus and has_memory

        # A job puts off a cloud node's power-down.
        return sorted(filter(is_free, nodes), key=lambda node: (bool(node.allocated_cpus), "CLOUD" in node.flags))

    def _launches(self, nodes: Sequence[NodeStatus], running: Configuration, on_all: bool) -> dict[str, str]:
        """Tries the job until it has not failed on a node, and gives the failures."""
        if not nodes:
            return {}
        failures = {}
        try:
            self.slurm.open_partition([node.name for node in nodes])
            for node in nodes:
                words = self._launch(node, running)
                # Once more, where Slurm has not drained the node: one failure may be chance.
                if words and self.slurm.node(node.name).takes_jobs:
                    words = self._launch(node, running)
                if words:
                    failures[node.name] = words
                elif not on_all:
                    break
        finally:
            self.slurm.close_partition()
        return failures

    def _launch(self, node: NodeStatus, running: Configuration) -> str:
        """Why the job failed, if it did. One that is turned away or kept waiting shows nothing about the nodes."""
        conf = running.conf
        user = conf.get("SlurmUser", "root") if conf.get("DisableRootJobs").lower() in ("yes", "true", "1") else "root"
        room = node.memory_mb - node.allocated_memory_mb
        memory = min(room, _MOST_MB) if room >= _LEAST_MB else 0
        is_deferred = has_word(conf, "SchedulerParameters", "defer")
        trial = self.slurm.try_job(node.name, user, memory, 6 if is_deferred else 2, _JOB_SECONDS)
        for _poll in self.head.clock.polls(_EPILOG_SECONDS if trial.was_placed else 0, longest_pause=0.3):
            node = self.slurm.node(node.name)
            if "COMPLETING" not in node.flags:
                break
        if trial.was_placed and _FOR_A_JOB.match(node.reason):
            return _drained(node)
        may_be_slow = "plugstack.conf" in running.files or any(map(conf.get, _RUN_AROUND_A_JOB))
        if trial.passed:
            self.said += f" A tiny job ran on {node.name}."
        elif not trial.was_placed:
            self.said += f" Slurm did not start a tiny job: {trial.words}"
        elif trial.timed_out and may_be_slow:
            self.said += f" A tiny job was slow to start on {node.name}, and was cancelled."
        else:
            return f"it had not run after {_JOB_SECONDS} s" if trial.timed_out else trial.words
        return ""


def _drained(node: NodeStatus) -> str:
    return f"Slurm drained the node: {node.reason}"


def _invalid(nodes: Iterable[NodeStatus]) -> dict[str, str]:
    return {node.name: node.reason or "its log has the reason" for node in nodes if "INVALID_REG" in node.flags}
