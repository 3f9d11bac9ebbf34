"""What qconf, qstat and qhost print."""

from __future__ import annotations

import re
from dataclasses import field, replace
from xml.etree import ElementTree

from ..._core.activity import count_tasks
from ..._core.clock import local_time
from ..._core.errors import MusterError
from ..._core.records import dataclass

# Grid Engine copies a job's text into its XML as it is.
_FORBIDDEN_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


@dataclass(frozen=True)
class Job:
    id: str  # with the task of a running array job, as in 7.3
    name: str
    user: str
    state: str
    slots: int
    tasks: int = 1
    hosts: tuple[str, ...] = ()
    requests: dict[str, str] = field(default_factory=dict)
    queues: tuple[str, ...] = ()
    parallel_environment: str = ""
    parallel_range: str = ""
    submit_time: int | None = None  # only while it waits
    start_time: int | None = None
    project: str = ""
    running_in: tuple[str, ...] = ()  # queues
    master_queues: tuple[str, ...] = ()


@dataclass(frozen=True)
class QueueInstance:
    queue: str
    host: str
    state: str
    slots: int
    used_slots: int
    reserved_slots: int
    jobs: tuple[str, ...]


def parse_objects(printed: str, first_key: str) -> dict[str, dict[str, str]]:
    """One or more objects as qconf shows them, by the value of the key with which each starts."""
    found: dict[str, dict[str, str]] = {}
    attributes: dict[str, str] = {}
    for key, value in re.findall(r"^(\w+)[ \t]+(.*?)[ \t\r]*$", re.sub(r"\s*\\\r?\n\s*", " ", printed), re.MULTILINE):
        if key == first_key:
            attributes = found.setdefault(value, {})
        attributes[key] = value
    return found


def format_object(attributes: dict[str, str]) -> str:
    return "".join(f"{key} {value}\n" for key, value in attributes.items())


def listed(value: str) -> list[str]:
    return [word for word in re.split(r"[,\s]+", value) if word and word.upper() != "NONE"]


def assignments(value: str) -> dict[str, str]:
    return dict(word.split("=", 1) for word in listed(value) if "=" in word)


def overrides(value: str) -> dict[str, str]:
    """Of `0,[@big=8],[a=4]`, what stands for each host or group."""
    return {place.strip(): own.strip() for place, own in re.findall(r"\[([^=\[\]]+)=([^\]]*)\]", value)}


def parse_qstat(printed: str) -> tuple[list[QueueInstance], list[Job]]:
    root = _xml(printed, "job_info")
    instances = []
    jobs: dict[str, Job] = {}
    for listing in root.iterfind("queue_info/Queue-List"):
        queue, host = listing.findtext("name", "").partition("@")[::2]
        running = [_job(each, host, queue) for each in listing.iterfind("job_list")]
        for job in running:
            earlier = jobs.get(job.id)
            jobs[job.id] = job if not earlier else _merged(earlier, job)
        total, used, reserved = (int(listing.findtext(f"slots_{key}") or 0) for key in ("total", "used", "resv"))
        instances.append(
            QueueInstance(
                queue, host, listing.findtext("state", ""), total, used, reserved, tuple(job.id for job in running)
            )
        )
    return instances, [*jobs.values(), *(_job(each, "") for each in root.iterfind("job_info/job_list"))]


def parse_job_numbers(printed: str) -> set[str]:
    return {each.text or "" for each in _xml(printed, "job_info").iter("JB_job_number")}


def parse_reservations(printed: str) -> dict[str, list[str]]:
    """Each reservation's id, with its hosts. Only qrstat's long form has the hosts."""
    return {
        each.findtext("id", ""): [
            granted.get("queue_instance", "").partition("@")[2] for granted in each.iter("granted_slots")
        ]
        for each in _xml(printed, "qrstat").iterfind("ar_summary")
    }


def parse_qhost(printed: str) -> dict[str, str]:
    """Each host's own complex values, as qconf would show them. Of a consumable, qhost has only what is left."""
    return {
        host.get("name", ""): ",".join(
            f"{each.get('name')}={each.text}"
            for each in host.iterfind("resourcevalue")
            if each.get("dominance") in ("hf", "hc")
        )
        for host in _xml(printed, "qhost").iterfind("host")
    }


def _job(element: ElementTree.Element, host: str, queue: str = "") -> Job:
    number, tasks, parallel = (
        element.findtext("JB_job_number", ""),
        element.findtext("tasks", ""),
        element.find("requested_pe"),
    )
    return Job(
        id=f"{number}.{tasks}" if host and tasks else number,
        name=element.findtext("full_job_name") or element.findtext("JB_name", ""),
        user=element.findtext("JB_owner", ""),
        state=element.findtext("state", ""),
        slots=int(element.findtext("slots") or 1),
        tasks=count_tasks(tasks),
        hosts=(host,) if host else (),
        requests={each.get("name", ""): each.text or "" for each in element.iterfind("hard_request")},
        queues=tuple(each.text or "" for each in element.iterfind("hard_req_queue")),
        parallel_environment="" if parallel is None else parallel.get("name", ""),
        parallel_range="" if parallel is None else parallel.text or "",
        submit_time=_time(element.findtext("JB_submission_time", "")),
        start_time=_time(element.findtext("JAT_start_time", "")),
        project=element.findtext("JB_project", ""),
        running_in=(queue,) if queue else (),
        master_queues=tuple(each.text or "" for each in element.iterfind("master_hard_req_queue")),
    )


def _time(text: str) -> int | None:
    """Unix seconds, from qstat's local time. Some vendors add milliseconds."""
    return local_time(text.partition(".")[0], "%Y-%m-%dT%H:%M:%S")


def _merged(first: Job, second: Job) -> Job:
    """One parallel job from two of its listings: qstat lists it under each queue instance, with its slots there."""
    return replace(first, slots=first.slots + second.slots, hosts=tuple(dict.fromkeys(first.hosts + second.hosts)))


def _xml(printed: str, tag: str) -> ElementTree.Element:
    try:
        # Grid Engine 8.1.9 misspells this entity.
        root = ElementTree.fromstring(_FORBIDDEN_IN_XML.sub("\ufffd", printed).replace("%lt;", "&lt;"))
    except ElementTree.ParseError as error:
        raise MusterError(f"Grid Engine printed XML that cannot be read ({error}): {printed[:200]!r}") from None
    if root.tag != tag:
        raise MusterError(f"Grid Engine printed no {tag}: {printed[:200]!r}")
    return root
