"""The Grafana dashboard."""

from __future__ import annotations

from typing import Any

_SOURCE = {"type": "prometheus", "uid": "${datasource}"}
_GPU = "{{node}} {{uuid}}"
_BY_JOB = "avg by (job_id, user) (muster_gpu_job{@} * on (uuid) group_left muster_gpu_utilization_ratio)"
# A title, the kind of panel, its unit, its query with @ for the cluster's selector, and its legend.
_PANELS = (
    ("Nodes", "timeseries", "none", "muster_nodes{@} > 0", "{{state}}"),
    ("Jobs", "timeseries", "none", "muster_jobs{@}", "{{state}}"),
    ("CPUs", "timeseries", "none", "muster_cpus{@}", "{{state}}"),
    ("Memory", "timeseries", "bytes", "muster_memory_bytes{@}", "{{state}}"),
    ("GPUs", "timeseries", "none", "muster_gpus{@}", "{{type}} {{state}}"),
    ("Busiest GPUs", "timeseries", "percentunit", "topk(10, muster_gpu_utilization_ratio{@})", _GPU),
    ("Fullest GPUs", "timeseries", "bytes", "topk(10, muster_gpu_memory_used_bytes{@})", _GPU),
    ("Hottest GPUs", "timeseries", "celsius", "topk(10, muster_gpu_temperature_celsius{@})", _GPU),
    ("GPU memory errors", "timeseries", "none", "topk(10, muster_gpu_uncorrected_errors{@})", _GPU),
    ("Jobs that use their GPUs least", "timeseries", "percentunit", f"bottomk(10, {_BY_JOB})", "{{job_id}} {{user}}"),
    ("Idle CPUs by partition", "timeseries", "none", 'muster_partition_cpus{@,state="idle"}', "{{partition}}"),
    ("Why jobs wait", "timeseries", "none", "muster_pending_jobs{@}", "{{reason}}"),
    ("Longest wait", "timeseries", "s", "muster_partition_longest_wait_seconds{@}", "{{partition}}"),
    ("Pending jobs by partition", "timeseries", "none", 'muster_partition_jobs{@,state="pending"}', "{{partition}}"),
    ("Most running jobs", "timeseries", "none", 'topk(10, muster_user_jobs{@,state="running"})', "{{user}}"),
    ("Unavailable nodes", "table", "none", "max by (node, state, reason) (muster_node_unavailable_info{@})", ""),
    ("Highest load", "timeseries", "none", "topk(10, muster_node_load{@})", "{{node}}"),
    ("Least available memory", "timeseries", "bytes", "bottomk(10, node_memory_MemAvailable_bytes{@})", "{{node}}"),
    ("Scheduling cycle", "timeseries", "s", "muster_scheduler_last_cycle_seconds{@}", "main"),
    ("Backfill cycle", "timeseries", "s", "muster_backfill_last_cycle_seconds{@}", "backfill"),
    ("Records for slurmdbd", "timeseries", "none", "muster_scheduler_accounting_queue_length{@}", "waiting"),
    ("Age of the data", "timeseries", "s", "muster_collector_data_age_seconds{@}", "age"),
    ("The collector's parts", "timeseries", "none", "muster_collector_up{@}", "{{part}}"),
)


def dashboard() -> dict[str, Any]:
    clusters = {"type": "query", "datasource": _SOURCE, "query": "label_values(muster_collector_up, cluster)"}
    return {
        "uid": "muster-cluster",
        "title": "Muster cluster",
        "schemaVersion": 39,
        "refresh": "1m",
        "time": {"from": "now-24h", "to": "now"},
        "templating": {
            "list": [
                {"name": "datasource", "type": "datasource", "query": "prometheus"},
                {"name": "cluster", "refresh": 1, **clusters},
            ]
        },
        "panels": [_panel(number, *described) for number, described in enumerate(_PANELS)],
    }


def _panel(number: int, title: str, kind: str, unit: str, query: str, legend: str) -> dict[str, Any]:
    form = {"format": "table", "instant": True} if kind == "table" else {"legendFormat": legend}
    return {
        "id": number + 1,
        "title": title,
        "type": kind,
        "datasource": _SOURCE,
        "gridPos": {"x": number % 3 * 8, "y": number // 3 * 8, "w": 8, "h": 8},
        "fieldConfig": {"defaults": {"unit": unit, "min": 0}, "overrides": []},
        "targets": [{"refId": "A", "expr": query.replace("@", 'cluster="$cluster"'), **form}],
    }
