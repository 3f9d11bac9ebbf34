import pytest

VARIABLES = {
    "slurm_node_conf": {"CPUs": 4, "Sockets": 1, "CoresPerSocket": 4, "ThreadsPerCore": 1, "Boards": 1},
    "slurm_conf": {
        "SlurmdParameters": "config_overrides",
        "Licenses": "solver:1",
        "EnforcePartLimits": "NO",
        "JobAcctGatherParams": "OverMemoryKill",
        "JobAcctGatherFrequency": 1,
        "SchedulerParameters": ["sched_interval=1", "bf_interval=1", "batch_sched_delay=0"],
    },
    "slurm_partitions": {"batch": {"Default": True}, "short": {"MaxTime": "10:00"}, "spare": {}},
    "slurm_accounts": {
        "qos": {"single": {"MaxJobsPerUser": 1}, "brief": {"MaxWall": "30:00"}, "urgent": {"Priority": 10}},
        "accounts": {
            "lab": {"users": ["researcher", "admin"], "QOS": ["normal", "single", "brief", "urgent"]},
            "faculty": {"GrpTRES": {"cpu": 1}, "accounts": {"small": {"users": ["researcher"]}}},
            "grant": {"GrpTRESMins": {"cpu": 120}, "users": ["researcher"]},
        },
        "users": {"researcher": {"DefaultAccount": "lab"}},
    },
}


@pytest.fixture(scope="session", autouse=True)
def built(cluster):
    cluster.variables |= VARIABLES
    cluster.site().succeeded()
