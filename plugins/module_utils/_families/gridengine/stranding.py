"""The queued jobs that a removal of hosts would leave with nowhere to run."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase

from ..._drivers.gridengine.cell import Cell
from ..._drivers.gridengine.replies import Job
from ..._host.names import short

Instance = tuple[str, str]  # a queue, and a host's short name


def stranded(cell: Cell, leaving: Collection[str]) -> dict[str, list[str]]:
    """For each of the hosts that are `leaving`, the queued jobs whose requests leave them no other."""
    # The master is in host groups with 0 slots, and is no place for a job.
    usable = (each for each in cell.instances if each.slots or short(each.host) in leaving)
    instances = {(each.queue, short(each.host)) for each in usable}
    known: dict[tuple[object, ...], set[str]] = {}
    found: dict[str, list[str]] = {}
    for job in (job for job in cell.jobs if not job.hosts):
        request = (job.requests.get("hostname"), job.queues, job.master_queues)
        if request not in known:
            choices = _choices(cell, job, instances)
            known[request] = {host for hosts in choices if hosts.issubset(leaving) for host in hosts}
        for host in known[request]:
            found.setdefault(host, []).append(job.id)
    return found


def asked_for(cell: Cell, job: Job, instances: set[Instance]) -> set[Instance]:
    """Of the instances, those that the job names by host and by queue. None, if none suits its -masterq."""
    instances = _on_named_hosts(cell, job, instances)
    if job.master_queues and not _matching(cell, job.master_queues, instances):
        return set()
    return _matching(cell, [*job.queues, *job.master_queues], instances) if job.queues else instances


def _choices(cell: Cell, job: Job, instances: set[Instance]) -> Iterator[set[str]]:
    """Sets of hosts, out of each of which the job needs one."""
    instances = _on_named_hosts(cell, job, instances)
    if _named_hosts(job):
        yield {host for queue, host in instances}
    for requests in filter(None, (job.queues, job.master_queues)):
        yield {host for queue, host in _matching(cell, requests, instances)}


def _named_hosts(job: Job) -> list[str]:
    """An expression with a negation or a conjunction is taken to allow any host."""
    expression = job.requests.get("hostname", "")
    return [place.strip("() ") for place in expression.split("|") if place and not set(expression) & set("!&")]


def _on_named_hosts(cell: Cell, job: Job, instances: set[Instance]) -> set[Instance]:
    places = _named_hosts(job)
    return _matching(cell, [f"*@{place}" for place in places], instances) if places else instances


def _matching(cell: Cell, requests: Collection[str], instances: set[Instance]) -> set[Instance]:
    """The queue instances that any of the requests allows.

    A request is a queue, queue@host or queue@@group, each part with wildcards.
    """
    found = set()
    for request in requests:
        queues, place = request.partition("@")[::2]
        if place.startswith("@"):
            hosts = set(map(short, cell.reached_from(name for name in cell.groups if fnmatchcase(name, place))))
        else:
            hosts = {host for queue, host in instances if fnmatchcase(host, short(place or "*"))}
        found |= {(queue, host) for queue, host in instances if host in hosts and fnmatchcase(queue, queues)}
    return found
