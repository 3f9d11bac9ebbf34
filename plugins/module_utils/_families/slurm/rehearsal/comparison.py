"""The proposal's shadow is asked about everything, and today's only about what looks wrong there."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import field

from ...._core.records import dataclass
from .asking import Request
from .findings import AffectedJob
from .queue import HAS_PASSED, Entry, Queue
from .scheduling import is_for_good, lacks_working_nodes
from .stage import Stage

# Stands for people where none is known. A site may well bar it, so it never counts without root.
STRANGER = "nobody"
_DOES_NOT_LOAD = re.compile(r"(?i)cannot create (\w+ )?context|failed to initialize \w+ plugin|Invalid MPI type")
_PARTITION_LIMITS = ("PartitionTimeLimit", "PartitionNodeLimit")


@dataclass(frozen=True)
class Questions:
    queue: Queue
    people: list[str]  # a few who use the cluster
    usual: list[Request]
    default_memories: Collection[str]  # today's, in MB
    srun_options: tuple[str, ...] = ()

    @property
    def with_script(self) -> set[int]:
        """The jobs that keep their folder in a shadow. A heterogeneous job's first part has the folder of all."""
        first = self.queue.standing_for_all
        return {int(job.shown["HetJobID"]) if job.is_heterogeneous else job.family for job in first}

    @property
    def users(self) -> set[str]:
        return {STRANGER, *(job.user for job in self.queue.entries.values()), *(each.user for each in self.usual)}

    def plain(self, program: str) -> list[Request]:
        options = self.srun_options if program == "srun" else ()
        return [Request(user, options, program) for user in self.people or ("root", STRANGER)]


@dataclass(frozen=True)
class Faults:
    """What is wrong on one side, with the reasons."""

    lost: dict[int, str] = field(default_factory=dict)  # by job id
    stuck: dict[int, str] = field(default_factory=dict)  # by the id of a job that stands for others
    nodes: dict[str, str] = field(default_factory=dict)
    commands: dict[str, str] = field(default_factory=dict)
    requests: dict[Request, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def without(self, today: Faults) -> Faults:
        # A node that is away today will be back, and the job would still not start.
        stuck_today = {
            number
            for number, reason in today.stuck.items()
            if not lacks_working_nodes(reason) or lacks_working_nodes(self.stuck.get(number, ""))
        }
        return Faults(
            {key: why for key, why in self.lost.items() if key not in today.lost},
            {key: why for key, why in self.stuck.items() if key not in stuck_today},
            {key: why for key, why in self.nodes.items() if key not in today.nodes},
            {key: why for key, why in self.commands.items() if key not in today.commands},
            {key: why for key, why in self.requests.items() if key not in today.requests},
        )

    def jobs(self, queue: Queue) -> list[AffectedJob]:
        found = {
            job.id: job.affected("waits", reason)
            for number, reason in self.stuck.items()
            for job in queue.alike[number]
            if job.reason != "DependencyNeverSatisfied"
        }
        for number, reason in self.lost.items():
            job = queue.entries[number]
            found[number] = job.affected("ends" if job.runs else "vanishes", reason)
        return [job for number, job in sorted(queue.with_dependents(found).items())]

    def stepless(self, queue: Queue) -> list[AffectedJob]:
        """An srun that cannot load its plugins fails inside a job too, and any job may have a step to come."""
        if not _DOES_NOT_LOAD.search(self.commands.get("srun", "")):
            return []
        why = "its next srun would not start"
        return [job.affected("ends" if job.runs else "vanishes", why) for job in queue.entries.values()]


def jobs_of_proposal(stage: Stage, asked: Questions) -> tuple[Faults, list[Entry]]:
    """With the queued jobs that could not be judged."""
    queue = asked.queue
    lost = stage.lost(queue.entries.values(), asked.with_script)
    stuck, unjudged = stage.stuck(queue.alike.keys() - lost.keys(), asked.default_memories)
    # Most clusters have some jobs that wait for good, and those need no second shadow.
    new = {number: why for number, why in stuck.items() if not _is_so_already(queue.alike[number], why)}
    return Faults(lost, new), [job for each in unjudged for job in queue.alike[each.id]]


def are_plainly_new(faults: Faults, proposal: Stage, queue: Queue) -> bool:
    """Whether the live queue shows that none of these jobs has its fault today.

    slurmctld tests every job against its partition's limits at each pass, before it looks for nodes.
    """

    def passes_today(job: Entry) -> bool:
        return job.reason in HAS_PASSED and job.has_one_size_and_place

    return not faults.lost and all(
        why in _PARTITION_LIMITS
        and any(map(passes_today, queue.alike[number]))
        and not proposal.is_behind(queue.entries[number])
        for number, why in faults.stuck.items()
    )


def are_plainly_too_long(faults: Faults, in_line: Callable[[], Collection[Request]]) -> bool:
    """Whether all that is wrong is the time limit of requests like those that are in line today."""
    too_long = {request: words for request, words in faults.requests.items() if "Requested time limit" in words}
    return faults == Faults(requests=too_long) and too_long.keys() <= set(in_line())


def jobs_of_today(stage: Stage, asked: Questions, proposal: Faults) -> Faults:
    lost = stage.lost((asked.queue.entries[number] for number in proposal.lost), asked.with_script)
    return Faults(lost, stage.stuck(proposal.stuck, asked.default_memories)[0])


def requests_of_proposal(stage: Stage, asked: Questions, known_nodes: Collection[str]) -> Faults:
    """Only `known_nodes` and dynamic ones can stop being of use."""
    return Faults(
        nodes=stage.unusable({node.name for node in stage.nodes if node.dynamic or node.name in known_nodes}),
        commands=_broken(stage, asked, ("sbatch", "srun")),
        requests=_rejected(stage, asked.usual),
    )


def requests_of_today(stage: Stage, asked: Questions, proposal: Faults) -> Faults:
    return Faults(
        nodes=stage.unusable(proposal.nodes),
        commands=_broken(stage, asked, proposal.commands),
        requests=_rejected(stage, proposal.requests),
    )


def _is_so_already(jobs: Iterable[Entry], reason: str) -> bool:
    """A job with --time-min shows PartitionTimeLimit also while backfill can start it."""
    return is_for_good(reason) and any(
        job.reason == reason and job.has_one_place and not (job.at_its_shortest and reason == "PartitionTimeLimit")
        for job in jobs
    )


def _broken(stage: Stage, asked: Questions, programs: Iterable[str]) -> dict[str, str]:
    """The programs that work for nobody. To keep some people out is an admin's choice."""
    found = {}
    for program in programs:
        words = []
        for request in asked.plain(program):
            words.append(stage.ask([request])[request])
            if not words[-1]:
                break
        else:
            found[program] = words[0]
    return found


def _rejected(stage: Stage, requests: Iterable[Request]) -> dict[Request, str]:
    return {request: words for request, words in stage.ask(requests).items() if words}
