"""Which running jobs a change exposes to preemption."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.commitments import Allocation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.preemption import exposed

JOBS = [
    Job(1, "1", "relax", "ann", partitions=("low",), nodes=("c1",), qos="normal", time_limit_seconds=7200),
    Job(2, "2", "queued", "ann", partitions=("low",), state="PENDING", qos="normal"),
]
TIERS = {"PreemptType": "preempt/partition_prio", "PreemptMode": "REQUEUE"}
BY_QOS = {"PreemptType": "preempt/qos", "PreemptMode": "REQUEUE"}
URGENT = (["normal", "", "cluster", "", ""], ["urgent", "normal", "cluster", "", ""])


def slurm(config=None, low=None, high=None, qos=URGENT):
    """Job 1 has run for ten minutes, at priority 500."""
    config = {"PreemptMode": "OFF", "AccountingStorageType": "accounting_storage/slurmdbd", **(config or {})}
    shared = {"Nodes": "c[1-2]", "PreemptMode": config["PreemptMode"]}
    partitions = {
        "low": {**shared, "PriorityTier": "1", **(low or {})},
        "high": {**shared, "PriorityTier": "9", **(high or {})},
    }

    def rows(entity, fields):
        if qos is None:
            raise MusterError("Connection refused")
        return qos

    return SimpleNamespace(
        config=lambda: config,
        partition_settings=lambda: partitions,
        accounting_rows=rows,
        allocations=lambda: {1: Allocation("4", 600, {})},
        printed=lambda *command: "1|500\n",
    )


@pytest.mark.parametrize(
    ("today", "proposed", "reason"),
    [
        (slurm(), slurm(TIERS), "REQUEUE by the partition high"),
        (slurm(TIERS, high={"PriorityTier": "1"}), slurm(TIERS), "REQUEUE by the partition high"),
        (slurm(TIERS, high={"Nodes": "c2"}), slurm(TIERS), "REQUEUE by the partition high"),
        (slurm(TIERS, low={"PreemptMode": "OFF"}), slurm(TIERS), "REQUEUE by the partition high"),
        (slurm(TIERS), slurm(TIERS, low={"PreemptMode": "CANCEL"}), "CANCEL by the partition high"),
        (slurm({**TIERS, "PreemptExemptTime": "01:00:00"}), slurm(TIERS), "REQUEUE by the partition high"),
        (slurm({**TIERS, "PreemptParameters": "min_exempt_priority=9"}), slurm(TIERS), "REQUEUE by the partition high"),
        (slurm(), slurm(BY_QOS), "REQUEUE by the QOS urgent"),
        (slurm(qos=URGENT[:1]), slurm({**BY_QOS, "PreemptMode": "WITHIN,CANCEL"}), "CANCEL by the QOS normal"),
        (slurm(qos=None), slurm(BY_QOS), "REQUEUE by any QOS whose Preempt names its own"),
        (
            slurm(),
            slurm({"PreemptMode": "GANG"}, low={"OverSubscribe": "FORCE:2"}),
            "SUSPEND by the jobs with which it takes turns in low",
        ),
    ],
)
def test_a_running_job_that_could_be_preempted_for_the_first_time_or_sooner_or_worse_is_named(today, proposed, reason):
    assert [vars(job) for job in exposed(today, proposed, JOBS)] == [
        {"label": "1", "user": "ann", "name": "relax", "fate": "exposed", "reason": reason}
    ]


@pytest.mark.parametrize(
    ("today", "proposed"),
    [
        (slurm(TIERS), slurm(TIERS)),
        (slurm(TIERS), slurm()),
        (slurm(TIERS), slurm({**TIERS, "PreemptMode": "GANG,SUSPEND"})),
        (slurm(), slurm(TIERS, high={"Nodes": "c2"})),
        (slurm(), slurm(TIERS, low={"PreemptMode": "OFF"})),
        (slurm(), slurm({**TIERS, "PreemptExemptTime": "02:00:00"})),
        (slurm({**TIERS, "PreemptExemptTime": "00:05:00"}), slurm(TIERS)),
        (slurm(qos=URGENT[:1]), slurm(BY_QOS)),
        (slurm(qos=[["normal", "", "off", "", ""], URGENT[1]]), slurm(BY_QOS)),
        (slurm(qos=[["normal", "", "cluster", "1-00:00:00", ""], URGENT[1]]), slurm(BY_QOS)),
        (slurm(), slurm({"PreemptMode": "GANG"}, low={"OverSubscribe": "FORCE:1"})),
    ],
)
def test_a_job_that_is_as_safe_as_today_is_not_named(today, proposed):
    assert exposed(today, proposed, JOBS) == []
