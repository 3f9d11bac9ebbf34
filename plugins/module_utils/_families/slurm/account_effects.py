"""The jobs that a change of accounts, QOS or limits affects. No shadow can tell, since none reaches slurmdbd."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..._drivers.slurm import limits, requests
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.commitments import Scope
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.installation import release_of
from ..._drivers.slurm.replies import Job
from .account_limits import OF_PARTITIONS, Policy
from .account_tree import Tree, observe
from .rehearsal import preemption
from .rehearsal.findings import AffectedJob
from .rehearsal.queue import Queue

# Each costs a process. The jobs beyond are taken to have given their time.
_MOST_SCRIPTS = 1000


def stranded(slurm: Slurm, jobs: Sequence[Job], found: Tree, after: Policy) -> list[AffectedJob]:
    """The queued jobs that can start as things are, and never could under `after`."""
    queued = [job for job in jobs if job.state == "PENDING"]
    if not queued:
        return []
    config, given = slurm.config(), slurm.allocations()
    partitions = {name: _in_lower_case(shown) for name, shown in slurm.partition_settings().items()}
    spent = _spent_for_good(slurm, config, after.tree)
    release = release_of(config["SLURM_VERSION"])
    before = Policy(found, config.get("AccountingStorageEnforce", ""), partitions, spent, release)
    # What a partition's other new settings do is for the rehearsal to say.
    proposed = {
        name: {**shown, **{key: after.partitions.get(name, shown).get(key, "") for key in OF_PARTITIONS}}
        for name, shown in partitions.items()
    }
    after = replace(after, partitions=proposed, spent=spent, release=release)
    recorded = requests.recorded_by_id(slurm, [job.id for job in queued])
    known: dict[object, str] = {}

    def why(policy: Policy, job: Job, minutes: float) -> str:
        """A large queue has few distinct jobs."""
        asked = given[job.id].resources if job.id in given else {"cpu": job.cpus}
        shape = (policy is after, job.user, job.account, job.qos, job.partitions, minutes, *asked.items())
        if shape not in known:
            is_lost = set(job.qos.split(",")) <= found.qos.keys() - policy.tree.qos.keys()
            known[shape] = f"the QOS {job.qos} is pruned" if is_lost else policy.why_never(job, minutes, asked)
        return known[shape]

    harmed, scripts_left = {}, _MOST_SCRIPTS
    for job in queued:
        minutes = _minutes(job, recorded.get(job.id))
        if why(before, job, minutes) or not (reason := why(after, job, minutes)):
            continue
        # A job that gave no time was given the most that the limits allow, and follows them down.
        could_follow = why(before, job, minutes + 1) and not why(after, job, 0) and not _has_default(job, partitions)
        if could_follow and job.id in recorded:
            gave_time = recorded[job.id].chose.get("time")
            if gave_time is None and scripts_left:
                gave_time, scripts_left = requests.script_gives_time(slurm.batch_script(job.id)), scripts_left - 1
            if gave_time is False:
                continue
        harmed[job.id] = AffectedJob(job.label, job.user, job.name, "waits", reason)
    return list((Queue.of(slurm).with_dependents(harmed) if harmed else harmed).values())


def stranded_by_settings(slurm: Slurm, jobs: Sequence[Job], proposed: SlurmConf) -> list[AffectedJob]:
    """By AccountingStorageEnforce and the partitions' QOS and accounts, for a shadow whose accounts are behind."""
    if not any(job.state == "PENDING" for job in jobs):
        return []
    found = observe(slurm, proposed.get("ClusterName").lower())
    return stranded(slurm, jobs, found, Policy(found, proposed.get("AccountingStorageEnforce"), proposed.partitions))


def exposed(slurm: Slurm, jobs: Sequence[Job], after: Tree, proposed: SlurmConf | None) -> list[AffectedJob]:
    """The running jobs that the QOS of `after` expose, with slurm.conf as `proposed`, or else as it is."""
    if not any(job.nodes for job in jobs) or not any(map(_bears_on_preemption, after.qos.values())):
        return []
    before = preemption.rules_of(slurm)
    config = dict(before.config)
    if proposed:
        config |= {key: proposed.get(key) for key in ("PreemptType", "PreemptMode")}
    if not config.get("PreemptType", "").endswith("qos"):
        return []
    exempt = {name: shown.get("PreemptExemptTime", "") for name, shown in (before.qos or {}).items()}
    qos = {name: {**values, "PreemptExemptTime": exempt.get(name, "")} for name, values in after.qos.items()}
    return preemption.newly_exposed(before, replace(before, config=config, qos=qos), jobs, slurm)


def _bears_on_preemption(qos: Mapping[str, str]) -> bool:
    return bool(qos.get("Preempt")) or qos.get("PreemptMode", "cluster") != "cluster"


def _in_lower_case(settings: Mapping[str, str]) -> dict[str, str]:
    return {key.lower(): value for key, value in settings.items()}


def _spent_for_good(slurm: Slurm, config: Mapping[str, str], tree: Tree) -> dict[Scope, dict[str, float]]:
    """Usage that decays, or is reset, holds a job back only for a while."""
    if config.get("PriorityUsageResetPeriod", "NONE").upper() != "NONE":
        return {}
    if config.get("PriorityDecayHalfLife") == "00:00:00":
        return slurm.usage()
    lasting = {("qos", name, "") for name, values in tree.qos.items() if "nodecay" in values.get("Flags", "")}
    return {scope: used for scope, used in slurm.usage().items() if scope in lasting} if lasting else {}


def _minutes(job: Job, recorded: requests.Asked | None) -> float:
    """0 for a job that has no time limit yet. squeue shows its partition's for that, and only slurmdbd tells."""
    if recorded and recorded.minutes is None:
        return 0
    if job.time_limit_seconds is None:
        return math.inf if recorded else 0
    return job.time_limit_seconds / 60


def _has_default(job: Job, partitions: Mapping[str, Mapping[str, str]]) -> bool:
    """A partition's DefaultTime counts as the job's own."""
    return any(limits.minutes_or_none(partitions.get(name, {}).get("defaulttime", "")) for name in job.partitions)
