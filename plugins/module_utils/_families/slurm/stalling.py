"""The changes that leave jobs waiting for good with no reason that says so, or that a shadow sets for itself."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator

from ..._core.errors import some_of
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.demands import Demand, license_counts
from ..._drivers.slurm.replies import Job
from .changes import Configuration
from .harm import Harm, Hazard, Queue, changing, ended, ending, has_word, number, stranded


def hazards(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    for kind in (
        _no_scheduler,
        _fewer_licenses,
        _smaller_arrays,
        _no_power_saving,
        _no_gang_scheduler,
        _requeued_success,
    ):
        yield from kind(before.conf, after.conf)


def _no_scheduler(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    def backfills(conf: SlurmConf) -> bool:
        is_builtin = conf.get("SchedulerType").endswith("builtin")
        return not is_builtin and not has_word(conf, "SchedulerParameters", "bf_interval=-1")

    def schedules(conf: SlurmConf) -> bool:
        return backfills(conf) or not has_word(conf, "SchedulerParameters", "sched_interval=-1")

    def heterogeneous(queue: Queue) -> Iterator[Job]:
        return (job for job in queue.jobs if "+" in job.label)

    if schedules(old) and not schedules(new):
        harm = _strands(lambda queue: queue.jobs, "SchedulingDisabled", "nothing would start it")
        yield Hazard("sched_interval=-1 with no backfill scheduler", harm, "Keep one of the two schedulers.")
    elif backfills(old) and not backfills(new):
        harm = _strands(heterogeneous, "SchedulingDisabled", "no other starts a heterogeneous job")
        yield Hazard("turning the backfill scheduler off", harm, "Keep it until those jobs have started.")


def _fewer_licenses(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    had, has = (license_counts(conf.get("Licenses")) for conf in (old, new))
    lowered = [name for name, count in had.items() if has.get(name, 0) < count]

    def asking_too_many(queue: Queue) -> Iterator[Job]:
        for job in queue.jobs:
            asked = queue.demands.get(job.id, Demand()).licenses
            if any(has.get(name, 0) < asked.get(name, 0) <= had[name] for name in lowered):
                yield job

    if lowered:
        harm = _strands(asking_too_many, "Licenses", "it asks for more than there would be")
        yield Hazard(changing("Licenses", old, new), harm, "Keep the old count until those jobs have started.")


def _smaller_arrays(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    """slurmctld keeps the tasks beyond MaxArraySize, and no command can list or name them any more."""
    had, has = (number(conf.get("MaxArraySize"), 1001) for conf in (old, new))

    def is_beyond(job: Job) -> bool:
        # As in 7_[1,3-19:4%2], where neither the stride nor the throttle is an index.
        return any(has <= int(index) < had for index in re.findall(r"[_\[,-]([0-9]+)", job.label))

    def harm(queue: Queue) -> Harm | None:
        jobs = ended(job for job in queue.jobs if not job.nodes and is_beyond(job))
        words = f"put tasks of job {some_of(job.label for job in jobs)} out of reach of squeue, scancel and scontrol"
        return Harm(words, jobs, only_strands=True) if jobs else None

    if has < had:
        yield Hazard(changing("MaxArraySize", old, new), harm, "Keep the old value until those tasks have ended.")


def _no_power_saving(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    def saves_power(conf: SlurmConf) -> bool:
        times = [conf.get("SuspendTime"), *(each.get("suspendtime", "") for each in conf.partitions.values())]
        return bool(conf.get("ResumeProgram") and conf.get("SuspendProgram")) and any(map(str.isdecimal, times))

    def needing_sleepers(queue: Queue) -> Iterator[Job]:
        asleep = [node for node in queue.nodes if "POWERED_DOWN" in node.flags]
        awake = [node for node in queue.nodes if "POWERED_DOWN" not in node.flags]
        dark = {name for node in asleep for name in node.partitions} - {n for node in awake for n in node.partitions}
        names = {node.name for node in asleep}
        return (job for job in queue.jobs if dark.issuperset(job.partitions) or names.intersection(job.required_nodes))

    if saves_power(old) and not saves_power(new):
        harm = _strands(needing_sleepers, "NodesPoweredDown", "nothing would power its nodes up")
        yield Hazard("turning power saving off", harm, "Power the nodes up with scontrol first.")


def _no_gang_scheduler(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    """From 23.11 on, nothing wakes the jobs that the gang scheduler had suspended."""

    def harm(queue: Queue) -> Harm | None:
        return ending((job for job in queue.jobs if job.state == "SUSPENDED"), "which nothing would resume")

    if has_word(old, "PreemptMode", "GANG") and not has_word(new, "PreemptMode", "GANG"):
        way = "Set OverSubscribe to NO first, and run again when no job is suspended."
        yield Hazard("dropping GANG from PreemptMode", harm, way)


def _requeued_success(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    def has_zero(codes: str) -> bool:
        return any(re.fullmatch(r"\[?0+(-[0-9]+)?\]?", each) for each in codes.split(","))

    again = Harm("put every batch job that succeeds back in the queue")
    for key in ("RequeueExit", "RequeueExitHold"):
        if has_zero(new.get(key)) and not has_zero(old.get(key)):
            yield Hazard(changing(key, old, new), lambda queue: again, "Leave out 0.")


def _strands(among: Callable[[Queue], Iterable[Job]], reason: str, why: str) -> Callable[[Queue], Harm | None]:
    def harm(queue: Queue) -> Harm | None:
        jobs = stranded((job for job in among(queue) if not job.nodes), reason)
        words = f"strand job {some_of(job.label for job in jobs)}, since {why}"
        return Harm(words, jobs, only_strands=True) if jobs else None

    return harm
