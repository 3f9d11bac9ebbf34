import base64

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.files import digest
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.login import lets_in
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.spec import Target
from hypothesis import given
from hypothesis import strategies as st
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
    assert Target(["c1.example.org:9100"], {"cluster": "cluster", "node": "c1"}) in targets.exporters.values()
    assert [each.targets for each in targets.collectors] == [["127.0.0.1:9341"], ["ph:9342"]]
    assert targets_of(telemetry_prometheus=False).collectors[0].targets == ["watch:9341"]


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


@pytest.mark.parametrize(("monitor", "url"), [("head", "https://127.0.0.1:6820"), ("watch", "https://head:6820")])
def test_telemetrys_slurmrestd_is_on_loopback_if_it_can_be_and_is_verified(monitor, url):
    [config] = (
        FAMILY.describe(inventory_of({"slurm_controller": ["head"], "telemetry": [monitor]})).hosts[monitor].collectors
    )
    assert (config.rest_urls, config.ca_path, config.validate_certs) == ([url], "/etc/muster/tls/authority.crt", True)


@given(st.text(max_size=12), st.sampled_from(["Basic ", "Bearer ", ""]))
def test_only_the_login_opens_a_collector(text, kind):
    def header(login):
        return base64.b64encode(login.encode()).decode()

    right = digest(b"the password")
    assert lets_in(f"Basic {header('muster:the password')}", right)
    assert not any(lets_in(kind + each, right) for each in (text, header(text), header(f"muster:{text}x")))
    assert not lets_in(f"Basic {header(f'muster:{text}')}", "")
