"""Nodes as the templates of Azure/cyclecloud-slurm, -pbspro and -gridengine make them, with the default parameters."""

import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.replies import parse_nodes
from ansible_collections.muster.hpc.plugins.module_utils._engine.cloud.naming import HostnameRules, groups_of
from hypothesis import given
from hypothesis import strategies as st
from lab.cluster import Run

NAMED = {"cyclecloud": {"hosts": {"standalone_dns": {"enabled": False}}}}
RENAMED = {"node_prefix": "lab-", "use_nodename_as_hostname": True}
BACKUP = {**RENAMED, "role": "scheduler", "is_primary_scheduler": False}
ENGINE_HEAD = "role[central_manager],role[application_server],role[gridengine_scheduler_role],role[scheduler]"


def specs(*names):
    return {name: dict(zip(("Project", "Spec"), name.split(":")), Version="2.0.25") for name in names}


def node(name, hostname, configuration, *own_specs):
    record = {"Name": name, "Hostname": hostname, "Configuration": configuration, "ClusterInitSpecs": specs(*own_specs)}
    return parse_nodes([record])[0][0]


@pytest.mark.parametrize(
    ("stock", "group"),
    [
        (node("scheduler", "lab-scheduler", {**NAMED, "slurm": {"role": "scheduler"}}), "slurm_controller"),
        (node("scheduler-ha-1", "lab-scheduler-ha-1", {**NAMED, "slurm": BACKUP}), "slurm_controller"),
        (node("login-1", "lab-login-1", {**NAMED, "slurm": {**RENAMED, "role": "login"}}), "slurm_login"),
        (node("lab-hpc-1", "lab-hpc-1", {**NAMED, "slurm": {**RENAMED, "role": "execute"}}), "slurm_compute"),
        (node("server", "ip-0A000004", {"pbspro": {}}, "pbspro:default", "pbspro:server"), "pbs_server"),
        (node("login-1", "ip-0A000005", {"pbspro": {}}, "pbspro:default", "pbspro:login"), "pbs_login"),
        (node("execute-1", "ip-0A000006", {"pbspro": {}}, "cyclecloud/pbspro:execute"), "pbs_compute"),
        (node("scheduler", "any", {"run_list": ENGINE_HEAD}), "gridengine_master"),
        (node("scheduler", "any", {"run_list": ["role[gridengine_scheduler_no_filer_role]"]}), "gridengine_master"),
        (node("scheduler", "any", {}, "gridengine:default", "gridengine:scheduler"), "gridengine_master"),
        (node("hpc-1", "any", {"run_list": ["role[execute]", "role[gridengine_execute_role]"]}), "gridengine_compute"),
        (node("htc-1", "any", {}, "gridengine:default", "gridengine:execute"), "gridengine_compute"),
    ],
)
def test_each_stock_node_has_its_group_and_a_valid_hostname(stock, group):
    assert (groups_of(stock), HostnameRules().fault(stock)) == ([group], "")


def test_a_backup_that_is_to_be_renamed_is_not_valid_before():
    assert "not lab-scheduler-ha-1" in HostnameRules().fault(node("scheduler-ha-1", "vm7", {**NAMED, "slurm": BACKUP}))


@given(st.recursive(st.none() | st.text(), lambda inner: st.dictionaries(st.sampled_from(["Project", "Spec"]), inner)))
def test_specs_of_any_shape_give_no_group_by_accident(found):
    assert groups_of(parse_nodes([{"Name": "n", "ClusterInitSpecs": found}])[0][0]) == []


def test_the_inventory_warns_only_when_no_node_gets_a_schedulers_group(cloud, tmp_path):
    source, saved = tmp_path / "lab.cyclecloud.yml", tmp_path / "listing.json"
    source.write_text("plugin: muster.hpc.cyclecloud\n")
    listing = ["ansible-inventory", "-i", source, "--list", "--output", saved]
    server = cloud.state.add("server", "scheduler", Configuration={}, ClusterInitSpecs=specs("pbspro:default"))
    assert "is in a scheduler's group" in Run.of(listing, **cloud.environment).text
    server["ClusterInitSpecs"] |= specs("pbspro:server")
    assert "scheduler's group" not in Run.of(listing, **cloud.environment).text
    assert json.loads(saved.read_text())["pbs_server"]["hosts"] == ["server"]
