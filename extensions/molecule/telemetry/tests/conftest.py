import pytest
from lab.monitor import Monitor


@pytest.fixture(scope="session", name="monitor")
def telemetry_host(cluster):
    cluster.login = "head"
    cluster.variables |= {
        "telemetry_interval": 2,
        "telemetry_token_lifespan": 15,
        "telemetry_alerts_to": "admins@example.org",
        "telemetry_alert_delay": 20,
        "slurm_conf": {"PrivateData": "jobs,nodes,usage,users", "MinJobAge": 10},
        "slurm_node_conf": {"CPUs": 2},
        "slurm_partitions": {"all": {"groups": ["slurm_compute"]}, "gpu": {"hosts": "c02"}},
    }
    return Monitor(cluster, "watch")
