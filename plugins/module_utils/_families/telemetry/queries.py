"""Questions to the history. Each answer is a list of rows, as mappings in the order of their columns."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from .recorder import POLLS_PER_SWEEP
from .store import IN_TROUBLE, TOTALS, Store

Row = dict[str, Any]

RUN_FIELDS = ("job", "name", "user", "account", "partition", "state", "start", "end", "cpus", "gpus", "nodes", "exit")
JOB_FIELDS = ("job", "state", "start", "end", "node", "samples", "mean_load", "peak_load", "least_free_memory_mb")
TROUBLE_FIELDS = ("node", "state", "start", "end", "reason", "jobs")
GAP_FIELDS = ("start", "end", "reason")
USAGE_FIELDS = ("jobs", "cpu_hours", "gpu_hours", "memory_gib_hours")
OWNERS = {"user": "user_name", "account": "account", "partition": "partition_name"}
_RUNS_ON_NODES = "muster_job_runs r JOIN muster_job_nodes n USING (cluster, job_id, submit_time)"
_OVERLAPS = "start_time <= ? AND (end_time IS NULL OR end_time >= ?)"


def jobs_on_node(store: Store, node: str, since: int, until: int) -> list[Row]:
    columns = (
        "label, name, user_name, account, partition_name, state, start_time, end_time, cpus, gpus, nodes, exit_code"
    )
    statement = f"SELECT {columns} FROM {_RUNS_ON_NODES} WHERE cluster = ? AND node = ? AND {_OVERLAPS}"
    return _named(RUN_FIELDS, store.rows(f"{statement} ORDER BY start_time, job_id", store.cluster, node, until, since))


def check_node(store: Store, node: str) -> None:
    """Refuses a node that the history lacks, so that a misspelt name does not read as a node that had no job."""
    for table in ("node_samples", "job_nodes"):
        if store.rows(f"SELECT 1 FROM muster_{table} WHERE cluster = ? AND node = ? LIMIT 1", store.cluster, node):
            return
    statement = "SELECT node FROM muster_node_samples WHERE cluster = ? AND time = ?"
    known = [name for (name,) in store.rows(statement, store.cluster, store.last_poll() or 0)]
    raise MusterError(f"The history has no node {node!r}. Check the name.{did_you_mean(node, known)}")


def nodes_of_job(store: Store, job: str) -> list[Row]:
    """Each run's nodes, with their load meanwhile, to which other jobs there add. An array's id gives all its tasks."""
    rows = store.rows(
        f"""SELECT label, r.state, start_time, end_time, n.node, COUNT(s.time), AVG(s.load), MAX(s.load),
            MIN(s.free_memory_bytes) / 1048576
        FROM {_RUNS_ON_NODES} LEFT JOIN muster_node_samples s
            ON s.cluster = r.cluster AND s.node = n.node AND s.time BETWEEN start_time AND COALESCE(end_time, ?)
        WHERE r.cluster = ? AND (job_id = ? OR label = ? OR SUBSTR(label, 1, ?) IN (?, ?, ?))
        GROUP BY job_id, submit_time, label, r.state, start_time, end_time, n.node
        ORDER BY start_time, label, n.node""",
        *(2**62, store.cluster, job, job, len(job) + 1, f"{job}_", f"{job}.", f"{job}["),
    )
    if not rows:
        raise MusterError(f"The history has no run of job {job!r}. It holds the jobs that have started.")
    return _named(JOB_FIELDS, rows)


def usage(store: Store, owner: str, since: int, until: int) -> list[Row]:
    """What was allocated within the window, less the time suspended. An open run counts up to the last poll."""
    last = min(store.last_poll() or until, until)
    seconds = (
        f"(CASE WHEN end_time IS NULL THEN {last:d} WHEN end_time > {until:d} THEN {until:d} ELSE end_time END"
        f" - CASE WHEN start_time < {since:d} THEN {since:d} ELSE start_time END)"
    )
    hours = ", ".join(
        f"SUM(CAST({amount} AS DOUBLE PRECISION) * {seconds}) / {unit}"
        for amount, unit in (("cpus", 3600), ("gpus", 3600), ("memory_bytes", 3600 * 2**30))
    )
    statement = (
        f"SELECT {OWNERS[owner]}, COUNT(DISTINCT job_id), {hours} FROM muster_job_runs "
        f"WHERE cluster = ? AND {_OVERLAPS} AND {seconds} >= 0 GROUP BY 1"
    )
    rows = {row[0]: list(row) for row in store.rows(statement, store.cluster, until, since)}
    for name, amounts in _suspended_hours(store, owner, since, last, until):
        if row := rows.get(name):
            row[2:] = [max(whole - part, 0.0) for whole, part in zip(row[2:], amounts)]
    return _named((owner, *USAGE_FIELDS), sorted(rows.values(), key=lambda row: (-row[2], row[0])))


def _suspended_hours(store: Store, owner: str, since: int, last: int, until: int) -> Iterator[tuple[str, list[float]]]:
    """For each run that was ever suspended, its owner and its hours of CPUs, GPUs and GiB while it was."""
    if store.version < 2:
        return
    rows = store.rows(
        f"""SELECT job_id, submit_time, {OWNERS[owner]}, cpus, gpus, memory_bytes, start_time, end_time,
            time, seconds, ongoing
        FROM muster_job_suspensions JOIN muster_job_runs USING (cluster, job_id, submit_time)
        WHERE cluster = ? AND {_OVERLAPS} ORDER BY job_id, submit_time, time""",
        *(store.cluster, until, since),
    )
    for run, marks in groupby(rows, key=lambda row: row[:8]):
        name, cpus, gpus, memory, start, end = run[2:]
        first, final = max(start, since), min(last if end is None else end, until)
        pauses = _pauses([mark[8:] for mark in marks], start, last if end is None else end)
        hours = sum(max(min(stop, final) - max(begin, first), 0) for begin, stop in pauses) / 3600
        yield name, [cpus * hours, gpus * hours, memory / 2**30 * hours]


def _pauses(marks: Sequence[Sequence[Any]], start: int, end: int) -> list[tuple[int, int]]:
    """When a run was suspended, from its rows of muster_job_suspensions. Time that no poll saw begin is taken to lie
    just before the row that counts it."""
    pauses: list[tuple[int, int]] = []
    before, counted, was_suspended = start, 0, False
    # The last count is the scheduler's final word.
    most = marks[-1][1] or 0
    for moment, seconds, is_suspended in marks:
        if seconds is None:
            more = moment - before if was_suspended else 0
        else:
            more = max(min(min(seconds, most) - counted, moment - before), 0)
        pauses.append((before, before + more) if was_suspended else (moment - more, moment))
        before, counted, was_suspended = moment, counted + more, is_suspended
    return [*pauses, (before, end)] if was_suspended else pauses


def trouble(store: Store, since: int, until: int, node: str | None = None) -> list[Row]:
    """Each stretch of samples in which a node was down or drained, with the jobs that it had just before."""
    window = "cluster = ? AND time BETWEEN ? AND ?"
    polls = [
        row[0]
        for row in store.rows(f"SELECT time FROM muster_polls WHERE {window} ORDER BY 1", store.cluster, since, until)
    ]
    before = dict(zip(polls, [store.last_poll(before=since), *polls]))
    samples = store.rows(
        f"SELECT node, time, state, reason FROM muster_node_samples WHERE {window} AND {IN_TROUBLE} "
        f"{'AND node = ?' if node else ''} ORDER BY node, time",
        *(store.cluster, since, until, *([node] if node else [])),
    )
    stretches: list[Row] = []
    for name, moment, state, reason in samples:
        last = stretches[-1] if stretches else dict.fromkeys(TROUBLE_FIELDS)
        if (last["node"], last["state"], last["reason"], last["end"]) == (name, state, reason, before.get(moment)):
            last["end"] = moment
        else:
            jobs = " ".join(run["job"] for run in jobs_on_node(store, name, before.get(moment) or moment, moment))
            stretches.append(dict(zip(TROUBLE_FIELDS, (name, state, moment, moment, reason, jobs))))
    return sorted(stretches, key=lambda row: (row["start"], row["node"]))


def gaps(store: Store, since: int, until: int, interval: int) -> list[Row]:
    """When no samples were taken, and for which times jobs have yet to be read."""
    return sorted([*outages(store, since, until), *unread(store, since, until, interval)], key=lambda row: row["start"])


def outages(store: Store, since: int, until: int) -> list[Row]:
    statement = f"SELECT start_time, end_time, reason FROM muster_gaps WHERE cluster = ? AND {_OVERLAPS} ORDER BY 1"
    return _named(GAP_FIELDS, store.rows(statement, store.cluster, until, since))


def unread(store: Store, since: int, until: int, interval: int) -> list[Row]:
    """The parts of the window that lie before the history, or that have not been read from slurmdbd."""
    reach, last, found = store.accounted(), store.last_poll() or 0, []
    if not reach:
        first = store.rows("SELECT MIN(time) FROM muster_polls WHERE cluster = ?", store.cluster)[0][0]
        found.append((since, first or until, "The history starts after this."))
    if reach and not reach.is_finished:
        found.append((since, reach.since, "The jobs of this time have yet to be read from slurmdbd."))
    if reach and last - reach.until > 3 * POLLS_PER_SWEEP * interval:
        found.append((reach.until, last, "slurmdbd has not been read since this began."))
    within = [(max(start, since), min(end, until), why) for start, end, why in found if start <= until and since < end]
    return _named(GAP_FIELDS, within)


def missing_jobs(store: Store, since: int, until: int, interval: int) -> list[Row]:
    """The parts of the window in which jobs may have run that the history lacks."""
    if not (reach := store.accounted()):
        return gaps(store, since, until, interval)
    forgotten = []
    if reach.is_finished and since < reach.since:
        forgotten.append((since, min(reach.since, until), "This lies before telemetry_retention_days."))
    return [*_named(GAP_FIELDS, forgotten), *unread(store, since, until, interval)]


def totals(store: Store, since: int, until: int, step: int) -> list[Row]:
    """The means over each step that has a sample."""
    means = ", ".join(f"AVG(CAST({name} AS DOUBLE PRECISION))" for name in TOTALS)
    statement = (
        f"SELECT (time - {since:d}) / {step:d}, {means} FROM muster_polls "
        "WHERE cluster = ? AND time BETWEEN ? AND ? GROUP BY 1 ORDER BY 1"
    )
    return _named(("step", *TOTALS), store.rows(statement, store.cluster, since, until))


def waits(store: Store, since: int, until: int) -> dict[str, list[int]]:
    """By partition, how long each run that started in the window had been eligible, in rising order."""
    statement = (
        "SELECT partition_name, start_time - eligible_time FROM muster_job_runs "
        "WHERE cluster = ? AND start_time BETWEEN ? AND ? AND eligible_time <= start_time ORDER BY 1, 2"
    )
    found: dict[str, list[int]] = {}
    for partition, seconds in store.rows(statement, store.cluster, since, until):
        found.setdefault(partition, []).append(seconds)
    return found


def _named(fields: Sequence[str], rows: Sequence[Sequence[Any]]) -> list[Row]:
    return [{key: round(v, 4) if isinstance(v, float) else v for key, v in zip(fields, row)} for row in rows]
