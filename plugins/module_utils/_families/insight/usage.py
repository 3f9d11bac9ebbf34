"""What accounts have used and have left, and who wastes the most."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from ..._drivers.slurm.client import exact_time
from ..._drivers.slurm.holders import Holder
from ..._drivers.slurm.spent import Spent, read_spent
from .efficiency import use_of
from .view import View

Row = dict[str, Any]
USE_FIELDS = ("account", "user", "share_percent", "cpu_hours", "budget", "budget_hours", "left_hours")
WASTE_FIELDS = ("jobs", "cpu_hours", "idle_cpu_hours", "cpu_percent", "unused_gb_hours", "unmeasured_jobs")
_ENDED = "--state=COMPLETED,FAILED,TIMEOUT,CANCELLED,OUT_OF_MEMORY,NODE_FAIL,PREEMPTED"


def use_rows(view: View, user: str, led: Collection[str]) -> Iterator[Row]:
    """The user's accounts with those above them, and everyone in and below the accounts in `led`."""
    associations = [each for each in view.holders if not each.qos]
    parents = {each.account: each.parent for each in associations if not each.user}

    def above(account: str) -> list[str]:
        found = [account]
        while parents.get(found[-1]) and len(found) <= len(parents):
            found.append(parents[found[-1]])
        return found

    own = {name for each in associations if each.user == user for name in above(each.account)}
    for holder in associations:
        is_own = holder.user == user or (not holder.user and holder.account in own)
        if holder.account != "root" and (is_own or not set(led).isdisjoint(above(holder.account))):
            yield from _rows_of(holder)


def led_by(user: str, view: View) -> list[str]:
    """The accounts that this user coordinates."""
    if user == "root":
        return ["root"]
    rows = view.slurm.accounting_rows("account", ["Account", "Coordinators"], "WithCoord")
    return [account for account, names in rows if user.lower() in names.lower().split(",")]


def _rows_of(holder: Holder) -> Iterator[Row]:
    """One for each of its budgets."""
    minutes = holder.amounts("GrpTRESMins")
    shares = holder.shown.get("SharesRaw/Norm/Level/Factor", "").split("/")
    share = round(100 * float(shares[1]), 1) if len(shares) > 1 else None
    used = minutes["cpu"].used if "cpu" in minutes else None
    row = dict(zip(USE_FIELDS, (holder.account, holder.user, share, _hours(used), None, None, None)))
    budgets = {**minutes, **{name or "wall": amount for name, amount in holder.amounts("GrpWall").items()}}
    limited = [(name, each.limit, each.used or 0) for name, each in budgets.items() if each.limit is not None]
    for name, limit, spent in limited:
        yield {**row, "budget": name, "budget_hours": _hours(limit), "left_hours": _hours(max(limit - spent, 0))}
    if not limited:
        yield row


def ended_jobs(view: View, since: float, until: float, *conditions: str) -> list[Spent]:
    span = f"--starttime={exact_time(since)}", f"--endtime={exact_time(until)}"
    return read_spent(view.slurm, *span, _ENDED, *conditions)


def waste_rows(jobs: Iterable[Spent], owner: str) -> list[Row]:
    """By user or by account, the most idle CPU time first. A job that was not measured counts as no waste."""
    sums: defaultdict[str, Row] = defaultdict(lambda: dict.fromkeys(WASTE_FIELDS, 0))
    for job in (job for job in jobs if job.given):
        use, row = use_of(job), sums[getattr(job, owner)]
        row["jobs"] += 1
        if use.cpu_seconds is None:
            row["unmeasured_jobs"] += 1
            continue
        row["cpu_hours"] += use.cpus * use.seconds / 3600
        row["idle_cpu_hours"] += max(use.cpus * use.seconds - use.cpu_seconds, 0) / 3600
        if use.peak_memory_mb is not None:
            row["unused_gb_hours"] += max(use.memory_mb - use.peak_memory_mb, 0) / 1024 * use.seconds / 3600
    for row in sums.values():
        row["cpu_percent"] = 100 - 100 * row["idle_cpu_hours"] / row["cpu_hours"] if row["cpu_hours"] else None
    return sorted(({owner: name, **row} for name, row in sums.items()), key=lambda row: -row["idle_cpu_hours"])


def _hours(minutes: float | None) -> float | None:
    return None if minutes is None else minutes / 60
