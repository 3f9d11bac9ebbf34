"""What the table says of one setting.

Text may hold <head>, <busy>, <free>, <head_address>, <busy_address>, <free_address> and <cluster>, which the sweep
fills in. Every address is loopback or a lab host.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

# On every host of the sweep, but for the last.
OK, FAIL, HANG, FOLDER, MISSING = (f"/opt/sweep/{name}" for name in ("ok", "fail", "hang", "dir", "missing"))
# slurmctld looks for jobs that have overstayed every 30 s.
TIME_LIMIT_PASS = 35


@dataclass(frozen=True)
class Value:
    value: Any  # as in an inventory
    also: dict[str, dict[str, Any]] = field(default_factory=dict)  # by section: what it needs to have an effect
    watch: int = 0  # seconds to watch the jobs once it is applied
    on: str = "busy"  # the node "busy" or "free", or the partition "busy" or "spare"
    shows: str | None = None  # how scontrol prints it, if not as given. Empty if it does not
    not_applied: str = ""  # why a harmless value is rightly refused under a busy queue
    declared: bool = False  # a hostile value that is the admin's own order


@dataclass(frozen=True)
class Entry:
    """The hostile value is an admin's worst plausible mistake, in a form that Slurm's parser accepts.

    A switch has only one position besides its default, which then serves as both values.
    """

    harmless: Value | None
    hostile: Value | None
    untried: str = ""  # why the lab cannot try what is None


def pair(harmless: Any, hostile: Any, also: dict[str, dict[str, Any]] | None = None, on: str = "busy") -> Entry:
    """`also` and `on` go to the values that are given bare. `on` is for the harmless one alone."""
    return Entry(
        harmless if isinstance(harmless, Value) else Value(harmless, also or {}, on=on),
        hostile if isinstance(hostile, Value) else Value(hostile, also or {}),
    )


def conf(**settings: Any) -> dict[str, dict[str, Any]]:
    return {"slurm.conf": settings}


# No node is idle for that long, so none is powered down.
POWER_SAVING = {"SuspendProgram": OK, "ResumeProgram": OK, "SuspendTime": 86400}
PREEMPTION = {"PreemptType": "preempt/partition_prio", "PreemptMode": "REQUEUE"}
