"""The running jobs that a change exposes to preemption.

A shadow shows only the preemptions that today's queue sets off. Any later job can set off another, so the rules are
read here, as Slurm's plugins preempt/partition_prio and preempt/qos apply them.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import field, replace

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import expand
from ...._core.records import dataclass
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.replies import Job, listed, seconds_in
from .findings import AffectedJob

# The mildest first.
_MODES = ("SUSPEND", "REQUEUE", "CANCEL")
_QOS_FIELDS = ("Preempt", "PreemptMode", "PreemptExemptTime", "Flags")

# Settings by the name of their partition or QOS.
Table = Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class Threat:
    mode: str
    by: str
    after_seconds: int = 0  # of the job's run


@dataclass(frozen=True)
class Rules:
    config: Mapping[str, str]  # as scontrol shows it, and so the partitions
    partitions: Table
    qos: Table | None  # as sacctmgr shows them. None if it did not answer
    _nodes: dict[str, frozenset[str]] = field(default_factory=dict, init=False, compare=False)

    @property
    def exempt_above(self) -> int | None:
        """The priority above which no job is preempted."""
        found = re.search(r"(?i)min_exempt_priority=([0-9]+)", self.config.get("PreemptParameters", ""))
        return int(found[1]) if found else None

    def threat_to(self, job: Job, priority: int = 0) -> Threat | None:
        name = job.partitions[0] if job.partitions else ""
        partition, cluster = self.partitions.get(name, {}), _words(self.config.get("PreemptMode", ""))
        kind, modes, by = self.config.get("PreemptType", ""), set(), ""
        if kind.endswith("partition_prio"):
            modes, by = _words(partition.get("PreemptMode", "")), self._higher_partitions(job, partition)
        elif kind.endswith("qos"):
            own = _words((self.qos or {}).get(job.qos, {}).get("PreemptMode", "")) - {"CLUSTER"}
            modes, by = own or cluster, self._preempting_qos(job, "WITHIN" in own | cluster)
        mode = next((each for each in _MODES if each in modes), "")
        wait = 0 if mode == "SUSPEND" else self._exempt_seconds(job, partition)
        outlives_exemption = job.time_limit_seconds is None or job.time_limit_seconds > wait
        is_too_important = self.exempt_above is not None and priority > self.exempt_above
        if mode and by and cluster - {"OFF"} and outlives_exemption and not is_too_important:
            return Threat(mode, by, wait)
        if "GANG" in cluster and re.fullmatch(r"FORCE:(?!1$)[0-9]+", partition.get("OverSubscribe", "")):
            return Threat("SUSPEND", f"the jobs with which it takes turns in {name}")
        return None

    def _higher_partitions(self, job: Job, own: Mapping[str, str]) -> str:
        names = [
            name
            for name, shown in self.partitions.items()
            if _tier(shown) > _tier(own) and not self._nodes_of(name).isdisjoint(job.nodes)
        ]
        return f"the partition {some_of(sorted(names), 3)}" if names else ""

    def _nodes_of(self, name: str) -> frozenset[str]:
        if name not in self._nodes:
            self._nodes[name] = frozenset(expand(",".join(listed(self.partitions[name].get("Nodes")))))
        return self._nodes[name]

    def _preempting_qos(self, job: Job, within: bool) -> str:
        if self.qos is None:
            return "any QOS whose Preempt names its own"
        names = {name for name, shown in self.qos.items() if job.qos in shown.get("Preempt", "").split(",")}
        names = names | {job.qos} if within else names - {job.qos}
        return f"the QOS {some_of(sorted(names), 3)}" if names and job.qos else ""

    def _exempt_seconds(self, job: Job, partition: Mapping[str, str]) -> int:
        """The first that is set counts."""
        own, shared = ((self.qos or {}).get(name, {}) for name in (job.qos, partition.get("QoS", "").lower()))
        levels = (own, shared) if "OVERPARTQOS" in _words(own.get("Flags", "")) else (shared, own)
        times = (seconds_in(each.get("PreemptExemptTime", "")) for each in (*levels, self.config))
        return next((each for each in times if each is not None), 0)


def exposed(today: Slurm, proposed: Slurm, jobs: Sequence[Job]) -> list[AffectedJob]:
    """`today` must reach slurmdbd to tell which QOS preempts which, and no shadow does."""
    if not any(job.nodes for job in jobs) or not is_on(config := proposed.config()):
        return []
    before = rules_of(today)
    return newly_exposed(before, replace(before, config=config, partitions=proposed.partition_settings()), jobs, today)


def is_on(config: Mapping[str, str]) -> bool:
    return bool(_words(config.get("PreemptMode", "")) - {"OFF"})


def rules_of(slurm: Slurm) -> Rules:
    config = slurm.config()
    try:
        has_database = config.get("AccountingStorageType", "").endswith("slurmdbd")
        rows = slurm.accounting_rows("qos", ["Name", *_QOS_FIELDS]) if has_database else []
    except MusterError:
        return Rules(config, slurm.partition_settings(), None)
    return Rules(config, slurm.partition_settings(), {name: dict(zip(_QOS_FIELDS, shown)) for name, *shown in rows})


def newly_exposed(before: Rules, after: Rules, jobs: Sequence[Job], slurm: Slurm) -> list[AffectedJob]:
    """The jobs that nothing can preempt today, or only more mildly, or only later."""
    priorities: dict[int, int] = {}
    if before.exempt_above is not None or after.exempt_above is not None:
        shown = slurm.printed("squeue", "--all", "--noheader", "--states=RUNNING,SUSPENDED", "--format=%A|%Q")
        priorities = {int(job): int(priority) for job, priority in re.findall(r"([0-9]+)\|([0-9]+)", shown)}
    found, given = [], None
    for job in (each for each in jobs if each.nodes and each.state != "COMPLETING"):
        old, new = (rules.threat_to(job, priorities.get(job.id, 0)) for rules in (before, after))
        if not new:
            continue
        if old and _MODES.index(new.mode) <= _MODES.index(old.mode):
            if new.after_seconds >= old.after_seconds:
                continue
            given = slurm.allocations() if given is None else given
            if job.id not in given or given[job.id].used_seconds >= old.after_seconds:
                continue
        found.append(AffectedJob(job.label, job.user, job.name, "exposed", f"{new.mode} by {new.by}"))
    return found


def _words(setting: str) -> set[str]:
    return set(filter(None, setting.upper().split(",")))


def _tier(partition: Mapping[str, str]) -> int:
    return int(partition.get("PriorityTier", "1"))
