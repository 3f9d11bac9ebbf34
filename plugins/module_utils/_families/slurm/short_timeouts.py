"""The timeouts that end jobs some time after they were lowered. A shadow has no node and no srun to wait for."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from ..._drivers.slurm import demands
from ..._drivers.slurm.conffile import SlurmConf
from . import timeouts
from .changes import Configuration
from .harm import Harm, Hazard, Queue, changing, ending, ends_jobs_on, ends_jobs_that, number

# In seconds: Slurm's own allowance for one message. A slurmd that is reconfigured may be away for as long.
_ONE_PAUSE = 10
# Slurm's default for a whole boot.
_ONE_BOOT = 60


def hazards(before: Configuration, after: Configuration) -> Iterator[Hazard]:
    # A day-two job that ends puts back what the cluster had.
    if timeouts.SLURMD not in timeouts.raised_in(before.files):
        yield from _below_one_pause(before.conf, after.conf)
    for kind in (_silent_nodes, _credentials, _no_time_for_scripts, _booting_nodes, _ended_reservations):
        yield from kind(before.conf, after.conf)


def _unless_zero(conf: SlurmConf, key: str, default: int) -> float:
    """For a setting whose 0 means no limit."""
    return number(conf.get(key), default) or math.inf


def _silent_nodes(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    key = "SlurmdTimeout"
    if _unless_zero(new, key, 300) < _unless_zero(old, key, 300):
        way = "Those jobs are on nodes that do not answer. Bring them back first."
        yield Hazard(changing(key, old, new), lambda queue: ends_jobs_on(queue.silent_nodes)(queue), way)


def _below_one_pause(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    way = f"It is in seconds. Give {_ONE_PAUSE} or more, or 0 for no limit."
    for key, default, harm in (
        ("SlurmdTimeout", 300, ends_jobs_that(lambda job: bool(job.nodes), "once its node answers one ping late")),
        ("InactiveLimit", 0, ends_jobs_that(lambda job: bool(job.nodes and job.attached_to), "once its srun pauses")),
    ):
        if _unless_zero(new, key, default) < min(_unless_zero(old, key, default), _ONE_PAUSE):
            yield Hazard(changing(key, old, new), harm, way)


def _credentials(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    def lifetime(conf: SlurmConf) -> float:
        found = re.search(r"(?i)\bttl=([0-9]+)", conf.get("AuthInfo"))
        return (int(found[1]) if found else 0) or math.inf

    if lifetime(new) < min(lifetime(old), _ONE_PAUSE):
        harm = ends_jobs_that(lambda job: bool(job.nodes), "once its node's clock is that far off")
        yield Hazard(f"lowering AuthInfo's ttl to {lifetime(new):g}", harm, f"Give {_ONE_PAUSE} seconds or more.")


def _no_time_for_scripts(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    """For these, 0 is no time at all."""
    scripts = {"PrologTimeout": ["Prolog"], "EpilogTimeout": ["Epilog"], "PrologEpilogTimeout": ["Prolog", "Epilog"]}

    def without_time(conf: SlurmConf) -> set[str]:
        in_use = ["UnkillableStepTimeout", *(key for key, names in scripts.items() if any(map(conf.get, names)))]
        return {key for key in in_use if not number(conf.get(key), 1)}

    drains = Harm("drain the nodes one by one as their jobs start or end, since 0 means no time at all")
    for key in sorted(without_time(new) - without_time(old)):
        yield Hazard(f"setting {key} to 0", lambda queue: drains, "Give it a number of seconds.")


def _booting_nodes(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    """A node that is not up within ResumeTimeout is set DOWN."""

    def seconds(conf: SlurmConf, name: str) -> float:
        return number(conf.partitions.get(name, {}).get("resumetimeout") or conf.get("ResumeTimeout"), 60)

    lowered = {name: seconds(new, name) for name in old.partitions if seconds(new, name) < seconds(old, name)}

    def harm(queue: Queue) -> Harm | None:
        booting = {node.name for node in queue.nodes if "POWERING_UP" in node.flags}
        jobs = [job for job in queue.jobs if booting.intersection(job.nodes) and lowered.keys() & set(job.partitions)]
        waited = {job_id: each.used_seconds for job_id, each in queue.slurm.allocations().items()} if jobs else {}
        late = [job for job in jobs if waited.get(job.id, 0) + _ONE_BOOT > lowered.get(job.partitions[0], math.inf)]
        return ending(late, "whose nodes are still booting")

    if lowered:
        yield Hazard(f"lowering ResumeTimeout of partition {', '.join(lowered)}", harm, "Run again when they are up.")


def _ended_reservations(old: SlurmConf, new: SlurmConf) -> Iterator[Hazard]:
    def harm(queue: Queue) -> Harm | None:
        over = demands.ended_reservations(queue.slurm)
        inside = {job_id for job_id, each in queue.demands.items() if each.reservation in over} if over else set()
        return ending((job for job in queue.jobs if job.nodes and job.id in inside), "whose reservation has ended")

    if number(new.get("ResvOverRun"), 0) < number(old.get("ResvOverRun"), 0):
        yield Hazard(changing("ResvOverRun", old, new), harm, "Keep the old value until they have ended.")
