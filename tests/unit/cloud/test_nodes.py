"""What cyclecloud_node_info and cyclecloud_node do, against the stand-in."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.replies import Node
from ansible_collections.muster.hpc.plugins.module_utils._engine.cloud.lookup import cluster_info, node_info
from ansible_collections.muster.hpc.plugins.module_utils._engine.cloud.naming import (
    HostnameRules,
    groups_of,
    reachable_name,
    wanted_hostname,
)
from ansible_collections.muster.hpc.plugins.module_utils._engine.cloud.power import Wanted, converge
from ansible_collections.muster.hpc.plugins.module_utils._engine.cloud.selection import Selection, Waiting

OFF = {"cyclecloud": {"hosts": {"standalone_dns": {"enabled": False}}}}
SLURM = {**OFF, "slurm": {"node_prefix": "My_Lab-"}}


def info(cloud, fail_fast=False, **asked):
    keys = ("names", "ids", "hostnames", "nodearray", "status", "wait_for", "valid_hostnames")
    return node_info(cloud.client(), dict.fromkeys(keys) | asked, Waiting(cloud.clock, fail_fast=fail_fast))


def ensure(cloud, state, *names, wait=True, dry_run=False, **wanted):
    selection = Selection(list(names) or None)
    return converge(cloud.client(), Wanted(state, selection, **wanted), Waiting(cloud.clock) if wait else None, dry_run)


def posts(cloud):
    return [path.rpartition("/")[2] for method, path, query in cloud.state.requests if method == "POST"]


@pytest.mark.parametrize(
    ("name", "hostname", "configuration", "patterns", "valid"),
    [
        ("hpc-1", "", {}, ".*", False),
        ("hpc-1", "anything", {}, ".+", True),
        ("hpc-1", "node12x", {}, ["gpu", "node[0-9]{1,2}"], True),
        ("hpc-1", "xnode1", {}, ["node"], False),
        ("hpc-1", "ip-0A000004", {}, None, True),
        ("hpc-1", "hpc-1", {}, None, False),
        ("hpc-1", "ip-0A000004", SLURM, None, False),
        ("hpc-1", "my-lab-hpc-1", SLURM, None, True),
        ("hpc-1", "my-lab-hpc-10", SLURM, None, False),
        ("my-lab-hpc-1", "my-lab-hpc-1", SLURM, None, True),
        ("Big_GPU-1", "my-lab-big-gpu-1", SLURM, None, True),
        ("execute-1", "anything", {**OFF, "pbspro": {}}, None, True),
        ("execute-1", "anything", {"run_list": ["role[sge_execute_role]"]}, None, True),
    ],
)
def test_the_three_rules_of_a_valid_hostname(name, hostname, configuration, patterns, valid):
    assert (not HostnameRules.of(patterns).fault(Node(name, hostname=hostname, configuration=configuration))) == valid


def test_a_pattern_that_does_not_compile_is_refused_before_any_request(cloud):
    with pytest.raises(MusterError, match=r"valid_hostnames has 'ip-\['"):
        info(cloud, valid_hostnames=["ip-["])
    assert not cloud.state.requests


@pytest.mark.parametrize(
    ("configuration", "renamed", "reached"),
    [
        ({"slurm": {"role": "execute"}}, "", "ip-0A000004"),
        ({**OFF, "slurm": {"role": "login"}}, "n-1", "n-1"),
        ({**OFF, "slurm": {"role": "execute", "use_nodename_as_hostname": "false"}}, "", "vm7"),
        ({**OFF, "slurm": {"role": "scheduler"}}, "", "vm7"),
        ({**OFF, "run_list": "role[pbspro_execute_role]"}, "", "vm7"),
    ],
)
def test_which_nodes_are_renamed(configuration, renamed, reached):
    node = Node("n_1", hostname="vm7", private_ip="10.0.0.4", configuration=configuration)
    assert (wanted_hostname(node), reachable_name(node)) == (renamed, reached)


def test_groups_come_from_the_role_the_run_list_and_our_own_key():
    own = {"run_list": ["recipe[x]", "role[pbspro_server_role]"], "muster": {"groups": "slurm_rest, telemetry"}}
    assert groups_of(Node("n", configuration=own)) == ["pbs_server", "slurm_rest", "telemetry"]


def test_selectors_add_up_and_filters_narrow(cloud):
    first, second, third = (cloud.state.add(f"hpc-{number}", "hpc") for number in (1, 2, 10))
    cloud.state.add("login-1", "login")
    cloud.state.boot_failures = {"hpc-2": ("No capacity", 9)}
    assert list(info(cloud, names=["HPC-1"], ids=[second["NodeId"]])["nodes"]) == [first["Name"], "hpc-2"]
    assert list(info(cloud, hostnames=[third["Hostname"].lower() + ".internal"])["nodes"]) == ["hpc-10"]
    assert list(info(cloud, nodearray="hpc", status=["ready"])["nodes"]) == ["hpc-1", "hpc-10"]
    assert info(cloud, names=[])["nodes"] == {}
    assert "db-secret" not in str(info(cloud)) + str(cluster_info(cloud.client(), None))


def test_an_unknown_node_or_array_is_named(cloud):
    cloud.state.add("hpc-1", "hpc")
    result = info(cloud, names=["hpc-1", "hcp-1"])
    assert list(result["nodes"]) == ["hpc-1"]
    assert "has no node hcp-1" in result["failed_nodes"]["hcp-1"]
    with pytest.raises(MusterError, match=r"no node array hpcs.*Did you mean hpc"):
        info(cloud, nodearray="hpcs")


def test_many_nodes_are_awaited_with_one_request_per_poll(cloud):
    cloud.state.hostname_seconds = 20
    for number in range(50):
        cloud.state.add(f"hpc-{number}", "hpc")
    result = info(cloud, wait_for="hostname", valid_hostnames="ip-")
    assert all(node["hostname_valid"] for node in result["nodes"].values())
    assert len(cloud.state.requests) == 1 + 20 // 5


def test_a_name_that_never_becomes_valid_ends_the_wait(cloud):
    cloud.state.add("hpc-1", "hpc")
    assert (
        "After 300 s hpc-1 has the hostname ip-0A000004, not my-lab-hpc-1"
        in info(cloud, wait_for="hostname")["failed_nodes"]["hpc-1"]
    )


@pytest.mark.parametrize(("fail_fast", "seconds", "fails"), [(False, 60, False), (False, 9999, True), (True, 60, True)])
def test_failed_is_waited_through_unless_asked(cloud, fail_fast, seconds, fails):
    cloud.state.boot_failures = {"hpc-1": ("Mount of /shared timed out", seconds)}
    cloud.state.add("hpc-1", "hpc")
    failed = info(cloud, fail_fast, wait_for="ready")["failed_nodes"]
    assert ("Failed (Mount of /shared timed out)" in failed.get("hpc-1", "")) == fails


def test_limits_and_quota(cloud):
    cloud.state.quota_cores = 250
    cloud.state.add("hpc-1", "hpc")
    small, big = cluster_info(cloud.client(), "hpc")["nodearrays"]["hpc"]["buckets"]
    assert (small["available_count"], big["available_count"], big["last_capacity_failure"]) == (59, 2, None)
    assert big["quota"]["effective"] == {"count": 2, "cores": 250, "used_cores": 2}
    assert big["quota"]["regional"]["cores"] is None


def test_a_total_is_reached_once_and_never_shrinks(cloud):
    cloud.state.boot_seconds = 60
    cloud.state.add("hpc-1", "hpc")
    result = ensure(cloud, "present", nodearray="hpc", count=3)
    assert (result["added"], {node["status"] for node in result["nodes"].values()}) == (2, {"Ready"})
    assert not any(ensure(cloud, "present", nodearray="hpc", count=total)["changed"] for total in (3, 1))
    assert posts(cloud) == ["create"]


def test_deallocated_nodes_are_started_before_new_ones_are_made(cloud):
    ensure(cloud, "present", nodearray="hpc", count=2)
    ensure(cloud, "deallocated", "hpc-1", "hpc-2")
    assert not ensure(cloud, "present", "hpc-1")["changed"]
    assert ensure(cloud, "started", nodearray="hpc", count=1)["changed_nodes"] == ["hpc-1"]


def test_a_partly_granted_request_is_reported_as_such(cloud):
    cloud.state.quota_cores = 6
    result = ensure(cloud, "present", nodearray="hpc", count=2)
    assert not result["failed_nodes"]
    result = ensure(cloud, "present", "a", "b", nodearray="hpc")
    assert (result["changed_nodes"], list(result["failed_nodes"])) == (["a"], ["b"])
    result = ensure(cloud, "present", nodearray="hpc", count=5)
    assert (result["changed"], result["requested"], result["added"]) == (False, 2, 0)
    assert "granted 0 of 2 new nodes in hpc: Quota or limit reached" in result["failed_nodes"]["hpc"]


def test_a_terminating_namesake_is_waited_out(cloud):
    cloud.state.stop_seconds = 40
    old = cloud.state.add("hpc-1", "hpc")["NodeId"]
    ensure(cloud, "terminated", "hpc-1", wait=False)
    assert (
        "still being terminated"
        in ensure(cloud, "present", "hpc-1", nodearray="hpc", wait=False)["failed_nodes"]["hpc-1"]
    )
    assert ensure(cloud, "present", "hpc-1", nodearray="hpc")["nodes"]["hpc-1"]["id"] != old


def test_shutdown_follows_each_nodes_policy_and_a_rerun_sends_nothing(cloud):
    cloud.state.stop_seconds = 40
    cloud.state.add("kept", "hpc", ShutdownPolicy="Deallocate")
    cloud.state.add("gone", "hpc")
    cloud.state.add("other", "hpc")
    assert {name: node["status"] for name, node in ensure(cloud, "shutdown", "kept", "gone")["nodes"].items()} == {
        "kept": "Deallocated"
    }
    again = ensure(cloud, "shutdown", "kept", "gone")
    assert (again["changed"], again["missing"], again["failed_nodes"], posts(cloud)) == (
        False,
        ["gone"],
        {},
        ["shutdown"],
    )
    assert cloud.state.nodes["other"]["TargetState"] == "Started"


def test_only_absent_drops_a_fixed_node(cloud):
    cloud.state.add("scheduler", "scheduler", Fixed=True)
    assert ensure(cloud, "terminated", "scheduler")["nodes"]["scheduler"]["status"] == "Terminated"
    assert ensure(cloud, "started", "scheduler")["nodes"]["scheduler"]["status"] == "Ready"
    assert ensure(cloud, "absent", "scheduler")["nodes"] == cloud.state.nodes == {}


@pytest.mark.parametrize("state", ["shutdown", "deallocated", "terminated", "absent"])
def test_a_keep_alive_node_is_stopped_only_when_asked_and_stops_no_other(cloud, state):
    cloud.state.add("kept", "hpc", KeepAlive=True)
    cloud.state.add("locked", "hpc", _error="The resource is locked")
    cloud.state.add("plain", "hpc")
    result = ensure(cloud, state, "kept", "locked", "plain")
    assert result["changed_nodes"] == ["plain"]
    assert "ignore_keep_alive" in result["failed_nodes"]["kept"]
    assert "The resource is locked" in result["failed_nodes"]["locked"]
    assert ensure(cloud, state, "kept", ignore_keep_alive=True)["changed_nodes"] == ["kept"]


@pytest.mark.parametrize("options", [{}, {"names": []}, {"names": [""]}, {"ids": [" "]}])
def test_an_empty_selection_is_refused_even_with_a_node_array(options):
    with pytest.raises(MusterError, match="never means all"):
        Wanted("terminated", Selection.of(dict.fromkeys(("names", "ids", "hostnames")) | options), nodearray="hpc")


def test_check_mode_sends_no_change_and_still_finds_a_wrong_size(cloud):
    cloud.state.add("hpc-1", "hpc")
    assert ensure(cloud, "terminated", "hpc-1", dry_run=True)["changed"]
    assert ensure(cloud, "present", nodearray="hpc", count=3, dry_run=True)["requested"] == 2
    with pytest.raises(MusterError, match="no machine type Standard_X"):
        ensure(cloud, "present", "a", nodearray="hpc", machine_type="Standard_X", dry_run=True)
    assert not posts(cloud)
