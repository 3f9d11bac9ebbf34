import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.spec import Target
from stand_ins.inventory import inventory_of

GROUPS = {
    "slurm_controller": ["head"],
    "slurm_compute": ["c1.example.org"],
    "pbs_server": ["ph"],
    "telemetry": ["watch"],
}


def targets_of(groups=None, **variables):
    inventory = inventory_of({**GROUPS, **(groups or {})}, variables, in_run=["head", "ph", "watch"])
    spec = FAMILY.describe(inventory)
    return inventory.attach[spec.hosts["watch"].monitor.targets]


def test_targets_have_the_hosts_outside_the_run_and_collectors_listen_no_wider_than_needed():
    targets = targets_of()
    assert Target(["c1.example.org:9100"], {"cluster": "cluster", "node": "c1"}) in targets["node"]
    assert [each.targets for each in targets["muster"]] == [["127.0.0.1:9341"], ["ph:9342"]]
    assert targets_of(telemetry_prometheus=False)["muster"][0].targets == ["watch:9341"]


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
        targets_of(**given)
    assert "secret" not in str(refusal.value)
