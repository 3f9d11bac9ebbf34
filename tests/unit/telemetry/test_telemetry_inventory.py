import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.plugin_utils.telemetry_inventory import TelemetryInventory
from ansible_collections.muster.hpc.plugins.plugin_utils.variables import PlainVariables

GROUPS = {
    "slurm_controller": ["head"],
    "slurm_compute": ["c1.example.org"],
    "pbs_server": ["ph"],
    "telemetry": ["watch"],
}


def members(groups=None, **variables):
    groups = {**GROUPS, **(groups or {})}

    def variables_of(name):
        return PlainVariables(name, {"group_names": [group for group in groups if name in groups[group]], **variables})

    described = TelemetryInventory(groups, variables_of).describe({"head", "ph", "watch"}, {})
    return {name: host["member"] for name, host in described["hosts"].items()}


def test_targets_have_the_hosts_outside_the_run_and_collectors_listen_no_wider_than_needed():
    targets = members()["watch"]["monitor"]["targets"]
    assert {"targets": ["c1.example.org:9100"], "labels": {"cluster": "cluster", "node": "c1"}} in targets["node"]
    assert [each["targets"] for each in targets["muster"]] == [["127.0.0.1:9341"], ["ph:9342"]]
    assert members(telemetry_prometheus=False)["watch"]["monitor"]["targets"]["muster"][0]["targets"] == ["watch:9341"]


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"groups": {"telemetry": ["a", "b"]}}, "Keep one host"),
        ({"telemetry_interval": 0}, "telemetry_interval of watch is 0"),
        ({"telemetry_intervall": 5}, "Did you mean telemetry_interval"),
        ({"telemetry_database_url": "mysql://u:secret@h/d"}, "is no PostgreSQL URL"),
        ({"telemetry_rest_url": "https://u:secret@h"}, "is no plain address"),
        ({"slurm_rest_listen": "127.0.0.1:6820"}, "listens only on loopback"),
        ({"telemetry_prometheus_listen": ":9090 --web.enable-admin-api"}, "Give address:port"),
    ],
)
def test_a_wrong_variable_is_refused_by_name_and_shows_no_secret(given, words):
    with pytest.raises(MusterError, match=words) as refusal:
        members(**given)
    assert "secret" not in str(refusal.value)
