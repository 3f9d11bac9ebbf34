"""slurmrestd's records, from API v0.0.38 to v0.0.45. Each field is read by its form, and not by the version."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from ..._core.activity import (
    MAINTENANCE,
    OPEN_JOB_STATES,
    JobRun,
    NodeSample,
    Suspension,
    attendance,
    count_tasks,
    node_state,
)
from .conffile import gres_entries
from .replies import ControllerHealth

Record = Mapping[str, Any]

# Unset and infinite, in 32 and 64 bits, and the latter as v0.0.38 prints them with a sign.
_NO_NUMBER = frozenset({2**32 - 2, 2**32 - 1, 2**64 - 2, 2**64 - 1, -2, -1})
_MEBIBYTE = 2**20
_UNITS = {"K": 2**10, "": _MEBIBYTE, "M": _MEBIBYTE, "G": 2**30, "T": 2**40, "P": 2**50}
_SILENT = {"DOWN", "ERROR", "INVALID", "UNKNOWN", "NOT_RESPONDING"}
_ASLEEP = {"POWERED_DOWN", "POWERING_DOWN", "POWERING_UP"}
# A flag that keeps ordinary jobs off a node, and the state that it gives. The first that a node has counts.
_CLOSING_FLAGS = {
    "MAINTENANCE": "maint",
    "RESERVED": "reserved",
    "REBOOT_ISSUED": "reboot",
    "COMPLETING": "completing",
    "PLANNED": "planned",
}
# These take effect once the node has no job.
_CLOSING_WHEN_EMPTY = {"REBOOT_REQUESTED": "reboot", "POWER_DOWN": "blocked"}
# Any word beyond these, such as a flag of a later release, closes a node.
_OPEN = {
    *("IDLE", "MIXED", "ALLOCATED", "CLOUD", "DYNAMIC_FUTURE", "DYNAMIC_NORM", "RESUME", "UNDRAIN", "REBOOT_CANCELED"),
    *("POWER_UP", "POWERING_UP", "POWERED_DOWN", "NOT_RESPONDING", "UNKNOWN", *_CLOSING_WHEN_EMPTY),
}
_CLOSING_PARTITION_FLAGS = {"ROOT_ONLY", "RESERVATION_REQUIRED", "REQ_RESV"}
# Up to v0.0.39 one flag stands in for the state under it.
_FLAG_HIDES = {
    **dict.fromkeys(("CONFIGURING", "RESIZING", "SIGNALING", "STOPPED"), "RUNNING"),
    **dict.fromkeys(("REQUEUED", "REQUEUE_FED", "REQUEUE_HOLD", "RESV_DEL_HOLD", "SPECIAL_EXIT"), "PENDING"),
}


def read_node(record: Record) -> NodeSample:
    words = {*_words(record["state"]), *_words(record.get("state_flags") or [])}
    cpus, allocated = _number(record["cpus"]) or 0, _number(record["alloc_cpus"]) or 0
    # A cloud node that is off or booting does not respond, and is no fault.
    faults = words & (_SILENT - {"NOT_RESPONDING", "UNKNOWN"} if words & _ASLEEP else _SILENT)
    # Less the cores that are set aside for the system. v0.0.38 has that number only in tres.
    usable = min(_number(record.get("effective_cpus")) or _resources(_text(record.get("tres")))[0] or cpus, cpus)
    state = node_state(
        down=bool(faults), held=bool(words & {"DRAIN", "FAIL", "INVALID_REG"}), cpus=usable, allocated_cpus=allocated
    )
    if "FUTURE" in words:
        state = "future"
    elif state == "idle" and words & _ASLEEP:
        state = "powered_down"
    load, free = _number(record.get("cpu_load")), _number(record.get("free_mem", record.get("free_memory")))
    measured = not words & {"NOT_RESPONDING", "POWERED_DOWN", "FUTURE", "UNKNOWN"}
    node = NodeSample(
        name=_text(record["name"]),
        state=state,
        reason=_text(record.get("reason")) or ("Not responding" if "NOT_RESPONDING" in faults else ""),
        partitions=tuple(map(_text, record.get("partitions") or ())),
        cpus=cpus,
        allocated_cpus=allocated,
        memory_bytes=(_number(record["real_memory"]) or 0) * _MEBIBYTE,
        allocated_memory_bytes=(_number(record["alloc_memory"]) or 0) * _MEBIBYTE,
        free_memory_bytes=free * _MEBIBYTE if measured and free is not None else None,
        load=load / 100 if measured and load is not None else None,
        gpus=_gpus(_text(record.get("gres"))),
        allocated_gpus=_gpus(_text(record.get("gres_used"))),
        withheld_cpus=cpus - usable,
        withheld_memory_bytes=(_number(record.get("specialized_memory")) or 0) * _MEBIBYTE,
        attended=MAINTENANCE if "MAINTENANCE" in words else attendance(_text(record.get("reason"))),
    )
    closing = _CLOSING_FLAGS if allocated else {**_CLOSING_FLAGS, **_CLOSING_WHEN_EMPTY}
    if flag := next((each for each in closing if each in words), None):
        return node.closed(closing[flag])
    # A job with --exclusive=user or --exclusive=mcs keeps the rest of its node from everyone else.
    is_owned = allocated and (record.get("owner") or record.get("mcs_label"))
    return node.closed() if is_owned or (node.takes_jobs and words - _OPEN) else node


def read_partition(record: Record) -> tuple[str, bool]:
    """Its name, and whether an ordinary job that is submitted now can start there."""
    state = record["partition"]["state"] if "partition" in record else record["state"]
    flags = set(_words(record.get("flags") or []))
    return _text(record["name"]), _words(state) == ["UP"] and not flags & _CLOSING_PARTITION_FLAGS


def read_job(record: Record) -> JobRun:
    """A job as slurmctld has it. A pending job's start and a running job's end are forecasts, and are left out."""
    words = _words(record["job_state"])
    state = "completing" if {"COMPLETING", "STAGE_OUT"} & set(words) else _FLAG_HIDES.get(words[0], words[0]).lower()
    # slurmdbd opens a new record when a job is resized.
    resized = _number(record.get("resize_time"))
    submitted, started = resized or _required(record["submit_time"]), resized or _number(record["start_time"])
    ran = state != "pending" and record["nodes"] and started and started >= submitted
    cpus, memory, gpus = _resources(_text(record.get("tres_alloc_str")))
    job_id, waiting = str(_required(record["job_id"])), _text(record.get("array_task_string"))
    ended = state not in OPEN_JOB_STATES
    return JobRun(
        job_id=job_id,
        submit_time=submitted,
        state=state,
        label=_label(job_id, record.get("array_job_id"), record.get("array_task_id")),
        name=_text(record.get("name")),
        user=_text(record.get("user_name")) or str(_number(record["user_id"])),
        account=_text(record.get("account")),
        partition=_text(record["partition"]),
        reason=_reason(_text(record.get("state_reason"))) if state == "pending" else "",
        # Without SLURM_BITSTR_LEN=0 a long list is cut, and its last entry may be half a number.
        tasks=count_tasks(waiting.rpartition(",")[0] if "..." in waiting else waiting) if waiting else 1,
        nodes=_text(record["nodes"]) if ran else "",
        cpus=cpus,
        memory_bytes=memory,
        gpus=gpus,
        eligible_time=resized or _number(record.get("eligible_time")) or None,
        start_time=started if ran else None,
        end_time=_required(record["end_time"]) if ended else None,
        exit_code=_exit_code(record.get("exit_code")) if ended else None,
        suspension=_suspension(record, started, state == "suspended") if ran and started else None,
    )


def _suspension(record: Record, started: int, is_ongoing: bool) -> Suspension | None:
    """The job's latest suspension.

    suspend_time is when the job was last suspended or resumed, and pre_sus_time how long it had run by then. Both go on
    counting over a resize.
    """
    moment = _number(record.get("suspend_time")) or 0
    if moment < started:
        return None
    seconds = moment - _required(record["start_time"]) - (_number(record.get("pre_sus_time")) or 0)
    return Suspension(moment, min(max(seconds, 0), moment - started), is_ongoing)


def read_accounted_job(record: Record) -> JobRun:
    """A run as slurmdbd has it, where REQUEUED and RESIZING say how it ended."""
    times, array = record["time"], record.get("array") or {}
    job_id, nodes = str(_required(record["job_id"])), _text(record["nodes"])
    ran = nodes not in ("", "None assigned") and _number(times["start"])
    counts = {f"{each['type']}/{each.get('name') or ''}": each["count"] for each in record["tres"]["allocated"] or ()}
    cpus, memory, gpus = _resources(",".join(f"{name.rstrip('/')}={count}" for name, count in counts.items()))
    words, exit_code = _words(record["state"]["current"]), record.get("exit_code") or {}
    ended, suspended = _number(times["end"]) or None, _number(times.get("suspended"))
    return JobRun(
        job_id=job_id,
        submit_time=_required(times["submission"]),
        # These two flags come after the base state 0, which reads as PENDING.
        state=next((word for word in words if word in ("REQUEUED", "RESIZING")), words[0]).lower(),
        label=_label(job_id, array.get("job_id"), array.get("task_id")),
        name=_text(record.get("name")),
        user=_text(record.get("user")),
        account=_text(record.get("account")),
        partition=_text(record["partition"]),
        nodes=nodes if ran else "",
        cpus=cpus,
        memory_bytes=memory,
        gpus=gpus,
        eligible_time=_number(times.get("eligible")) or None,
        start_time=_number(times["start"]) if ran else None,
        end_time=ended,
        # Before v0.0.40 the code is a plain number, which is 0 for every job that exited by itself.
        exit_code=_exit_code(exit_code) if isinstance(exit_code.get("return_code"), dict) else None,
        suspension=Suspension(ended, suspended, False) if ended and suspended else None,
    )


def read_statistics(record: Record) -> dict[str, int]:
    return {key: value for key, value in record.items() if isinstance(value, int)}


def read_ping(record: Record) -> ControllerHealth:
    up = record["responding"] if "responding" in record else record.get("pinged", record.get("ping")) == "UP"
    return ControllerHealth(_text(record["hostname"]), record.get("primary", record.get("mode") == "primary"), up)


def _number(value: Any) -> int | None:
    if isinstance(value, dict):
        value = value["number"] if value["set"] and not value["infinite"] else None
    if value is None or value in _NO_NUMBER:
        return None
    if not isinstance(value, int) or not 0 <= value < 2**40:
        raise ValueError(f"{value!r} is no count or time")
    return value


def _required(value: Any) -> int:
    if not (number := _number(value)):
        raise ValueError("an id or a time is not set")
    return number


def _text(value: Any) -> str:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"{value!r} is no text")
    return value or ""


def _words(state: Any) -> list[str]:
    return [word.upper() for word in ([state] if isinstance(state, str) else state)]


def _label(job_id: str, array: Any, task: Any) -> str:
    return f"{_number(array)}_{_number(task)}" if _number(array) and _number(task) is not None else job_id


def _reason(text: str) -> str:
    """Why a job waits, in one word: what follows that can be a list of nodes."""
    word = re.match(r"[A-Za-z]\w{0,63}", text, re.ASCII)
    return word[0] if word else "None"


def _exit_code(value: Any) -> int | None:
    """The exit code as a shell gives it. Up to v0.0.39 the field is the raw status of wait()."""
    if isinstance(value, dict) and "return_code" in value:
        signal, code = _number((value.get("signal") or {}).get("id")), _number(value["return_code"])
    else:
        status = _number(value)
        signal, code = (None, None) if status is None else (status & 0x7F, status >> 8 & 0xFF)
    return 128 + signal if signal else code


def _gpus(gres: str) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for name, kind, count in gres_entries(re.sub(r"\([^()]*\)", "", gres)):
        if name == "gpu" and count:
            counts[kind] += count
    return dict(counts)


@lru_cache(maxsize=4096)
def _resources(tres: str) -> tuple[int, int, int]:
    """CPUs, bytes of memory and GPUs. gres/gpu is the total of the gres/gpu:TYPE entries beside it."""
    listed = dict(re.findall(r"([^,=]+)=([0-9.]{1,15}[KMGTP]?)(?=,|$)", tres))
    typed = sum(int(count) for name, count in listed.items() if name.startswith("gres/gpu:"))
    memory = listed.get("mem", "0")
    amount = memory.rstrip("KMGTP")
    size = int(float(amount) * _UNITS[memory[len(amount) :]])
    return int(listed.get("cpu", 0)), min(size, 2**62), int(listed.get("gres/gpu", typed))
