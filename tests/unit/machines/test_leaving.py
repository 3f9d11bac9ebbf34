"""What the others take back from a removed node. The scenarios machines and vm have real firewalls and NFS."""

import ipaddress
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Departed, Gone
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base import admitting, home
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.spec import (
    BaseHost,
    Machines,
    Peer,
    Peers,
)
from ansible_collections.muster.hpc.plugins.module_utils._host import firewall
from hypothesis import given
from hypothesis import strategies as st

PEERS = Peers({f"h{n}": Peer(f"10.0.0.{n}", f"10.0.0.{n}", is_node=n > 1) for n in range(1, 4)}, [], [])
ADDRESSES = st.sets(st.integers(0, 20).map("10.0.0.{}".format))


@pytest.fixture(name="edits")
def edits_of_ufw(monkeypatch):
    def edits(host, sources, gone, departed=None):
        rules = "".join(f"### tuple ### allow tcp 6817 0.0.0.0/0 any {each} in\n" for each in sources)
        monkeypatch.setattr(firewall, "read_text", lambda path: rules if path.name == "user.rules" else "")
        monkeypatch.setattr(firewall, "active_firewall", lambda systemd: "ufw")
        machine = SimpleNamespace(
            read=lambda attachment, kind: PEERS, gone=gone, departed=departed or Departed(), systemd=None, runner=None
        )
        commands = admitting.Admission(Machines(None, ""), host, machine).firewall_commands()
        return [(each.argv[1], each.argv[each.argv.index("from") + 1]) for each in commands]

    return edits


HEAD = BaseHost("h1", {"slurm_controller": ["6817/tcp"]})


def test_the_others_are_let_in_before_the_rule_that_they_shared_with_a_removed_node_goes(edits):
    assert edits(HEAD, ["10.0.0.1", "10.0.0.2/31"], Gone(["h3"], ["h3"])) == [
        ("allow", "10.0.0.2/32"),
        ("delete", "10.0.0.2/31"),
    ]


def test_the_sites_own_rule_stays_though_it_lets_a_removed_node_in(edits):
    assert edits(HEAD, ["10.0.0.0/24"], Gone(["h3"], ["h3"])) == []


def test_a_host_that_has_only_left_the_inventory_keeps_its_rule_since_it_may_run_jobs(edits):
    assert edits(HEAD, ["10.0.0.1", "10.0.0.2/31", "10.0.0.9"], Gone()) == []


def test_a_removed_node_that_is_a_login_node_too_is_still_let_in(edits):
    assert edits(HEAD, ["10.0.0.1", "10.0.0.2/31"], Gone([], ["h3"])) == []


def test_a_removed_node_loses_its_export_and_one_that_has_only_left_the_inventory_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(home, "_EXPORTS", tmp_path / "muster.exports")
    (tmp_path / "muster.exports").write_text("/home 10.0.0.2/31(rw)\n/home 10.0.0.9/32(rw)\n")
    exports = next(home.export(["10.0.0.2"], removed=["10.0.0.3"])).content
    assert [line.split()[1].partition("(")[0] for line in exports.splitlines() if line.startswith("/home")] == [
        "10.0.0.2/32",
        "10.0.0.9/32",
    ]


@given(ADDRESSES, ADDRESSES)
def test_taking_addresses_out_of_networks_leaves_exactly_the_others(present, removed):
    left = firewall.without(firewall.merged_networks(present), [*removed, "fd00::1"])
    assert {each for network in left for each in network} == set(map(ipaddress.ip_address, present - removed))
