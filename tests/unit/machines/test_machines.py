import base64
import ipaddress

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import FamilyVariables, HostVariables
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.declared_users import (
    with_slurm_accounts,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.ids import id_for
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.names import with_names
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.people import checked_key
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.spec import BaseHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import declared_tree
from ansible_collections.muster.hpc.plugins.module_utils._host import firewall
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of

KEY = "ssh-ed25519 " + base64.b64encode(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + bytes(32)).decode()
ADDRESSES = st.sets(st.integers(0, 40).map("10.0.0.{}".format))


def machines(**variables):
    groups = {
        "slurm_controller": ["head"],
        "slurm_compute": ["c1"],
        "cluster_base": ["head", "c1"],
        "pbs_compute": ["p"],
    }
    return FAMILY.describe(inventory_of(groups, variables))


def test_an_id_follows_from_the_name_for_good():
    assert (id_for("ann"), id_for("lab")) == (41345, 23831)


@pytest.mark.parametrize("text", [KEY, f" {KEY} ann@laptop é\r\n", f'from="10.0.0.1",command="a b" {KEY}'])
def test_a_key_is_taken_as_people_paste_it(text):
    assert checked_key(text, "it") == text.strip()


@given(st.integers(0, len(KEY) - 1), st.text(max_size=5))
def test_a_key_that_is_cut_or_broken_over_lines_is_refused(at, noise):
    for text in (KEY[:at], f"{KEY[: at or 1]}\n{KEY[at:]}", f"{KEY} {noise}\n{KEY}"):
        with pytest.raises(MusterError, match="one line"):
            checked_key(text, "it")


@pytest.mark.parametrize(
    ("users", "words"),
    [
        ({"a b": {}}, "no name for Linux"),
        ({1234: {}}, "not digits alone"),
        ({"ann": {}, "Ann": {}}, "only in letter case"),
        ({"ann": {"uid": 0}}, "from 1000 up"),
        ({"ann": {"uid": 5000}, "bob": {"uid": 5000}}, "ann and bob would both"),
        ({"ann": {"ssh_key": KEY}}, "has the key ssh_key"),
        ({"ann": {"comment": "a:b"}}, "a colon"),
        ({"ann": {"ssh_keys": "-----BEGIN OPENSSH PRIVATE KEY-----\nhush"}}, "SSH key 1 is a private key. Give"),
    ],
)
def test_a_wrong_user_is_refused_from_the_inventory_alone(users, words):
    with pytest.raises(MusterError, match=words):
        machines(cluster_users=users)


def test_each_host_opens_its_own_ports_and_only_members_get_more():
    hosts = machines(slurm_conf={"slurmdport": 7000}).hosts
    assert hosts["head"].ports == {
        "cluster_base": ["2049/tcp", "123/udp"],
        "slurm_controller": ["6817/tcp", "60001-63000/tcp"],
    }
    assert (hosts["c1"].ports, hosts["c1"].storage, hosts["c1"].people) == (
        {"slurm_compute": ["7000/tcp", "60001-63000/tcp"]},
        "head",
        None,
    )
    assert hosts["p"] == BaseHost(
        "p", {"pbs_compute": ["511/tcp", "15002-15003/tcp"]}, ["pbs_compute"], guards_upgrades=True
    )


def test_a_user_gets_an_account_unless_the_site_has_placed_them():
    host = FamilyVariables(
        HostVariables("head", {"cluster_users": {"a": None, "b": {"account": "Inner"}, "c": {}}}), "cluster_base"
    )
    tree = with_slurm_accounts({"accounts": {"outer": {"users": ["c"], "accounts": {"inner": None}}}}, host)
    assert {pair for pair in declared_tree(tree, "it").associations if pair[1]} == {
        ("a", "a"),
        ("inner", "b"),
        ("outer", "c"),
    }


@given(ADDRESSES, ADDRESSES)
def test_exactly_the_clusters_hosts_are_let_in_and_both_firewalls_rules_read_back(wanted, present):
    networks = firewall.merged_networks(present)
    assert {str(each) for network in networks for each in network} == present
    rich = "".join(
        f'\trule family="ipv4" source address="{each}" port port="1-2" protocol="tcp" accept\n' for each in networks
    )
    zones = firewall.parse_zones(f"block\n  target: x\n\nwork (default, active)\n  rich rules: \n{rich}")
    ufw = firewall.parse_ufw_rules(
        "".join(f"### tuple ### allow tcp 1:2 0.0.0.0/0 any {each} in comment=6d\n" for each in networks)
    )
    assert zones == {"work": ufw}
    openings = [firewall.Opening("1-2/tcp", ipaddress.ip_network(each)) for each in wanted]
    assert {str(each.source[0]) for each in firewall.closed(openings, ufw)} == wanted - present


@given(st.text(alphabet="1. ab#\r\n", max_size=30))
def test_only_names_that_do_not_resolve_are_added_once_and_stay(text):
    first = with_names(text, {"n1.lab": "10.0.0.1", "dns": "10.0.0.2"}, "dns".__eq__, "h")
    assert (first.startswith(text), "\n10.0.0.1 n1.lab n1\n" in first, "10.0.0.2" in first) == (True, True, False)
    assert with_names(first + "9.9.9.9 later\n", {}, bool, "h") == first + "9.9.9.9 later\n"
    assert "10.0.0.1 " not in with_names(first, {"n1.lab": "10.0.0.9"}, bool, "h")


def test_the_order_that_awx_gives_does_not_choose_the_storage_host():
    with pytest.raises(MusterError, match="Put one host in cluster_storage"):
        FAMILY.describe(inventory_of({"cluster_base": ["a", "b"]}, {"awx_job_id": 1}))
