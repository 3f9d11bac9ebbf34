"""An inventory that AWX has sorted gives the cluster that it gives from a shell, or a refusal."""

import json
from dataclasses import replace

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import decode, encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import FamilyVariables
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.family import FAMILY as APPS
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import ordering
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of

AWX = {"awx_job_id": 7}
GROUPS = {"slurm_controller": ["zeus"], "slurm_database": ["zeus"], "slurm_compute": ["n2", "n1", "g1"], "gpu": ["g1"]}
TWO = {**GROUPS, "slurm_controller": ["zeus", "apollo"]}
VARIABLES = yaml.safe_load("""
slurm_conf:
  SlurmctldParameters: {idle_on_node_suspend: true, cloud_dns: true}
  MaxJobCount: 5000
  SchedulerParameters: {bf_window: 2880, bf_continue: true}
  KillWait: 9
slurm_cgroup_conf: {MaxRAMPercent: 90, AllowedRAMSpace: 95}
slurm_partitions:
  work: {groups: [slurm_compute], MaxTime: "2:00:00", AllowGroups: lab}
  gpu: {groups: [gpu], TRESBillingWeights: {Mem: 0.25G, CPU: "1.0"}}
  debug: {hosts: n1}
slurm_node_conf: {Weight: 3, RealMemory: 4000, CPUs: 4}
slurm_gres_conf: [{Name: bandwidth, Flags: CountOnly, Count: 4}]
slurm_extra_nodes: {"z[1-2]": {State: CLOUD, CPUs: 8}, "a[1-2]": {State: FUTURE, CPUs: 2}}
slurm_node_sets: {slow: {Nodes: n1, Feature: hdd}, fast: {Feature: nvme}}
slurm_topology_conf: [{SwitchName: s0, Nodes: "n[1-2]", LinkSpeed: 9}]
slurm_accounts: {accounts: {physics: {users: [ann], GrpTRES: {license/b: 1, gres/gpu: 2}}, art: {users: [ann]}}}
""")
WITH_DEFAULT = {**VARIABLES, "slurm_partitions": {**VARIABLES["slurm_partitions"], "debug": {"Default": True}}}


def build(groups, variables, old=None):
    """The edit of one run, with its record as the next run loads it."""
    spec = FAMILY.describe(inventory_of(groups, variables))
    config = spec.notes[0].config
    controllers = [{**each, "hostname": each["name"]} for each in config["controllers"]]
    nodes = {host.own.node_name: {**host.node, "exclusive": True} for host in spec.hosts.values() if host.node}
    edit = merge(old or Record(), {**config, "controllers": controllers, "nodes": nodes}, pmix=False, resolves=bool)
    record = replace(edit.record, files=render(edit.record, Abilities((24, 11))))
    return replace(edit, record=decode(Record, json.loads(json.dumps(encode(record)))))


def under_awx(groups, variables, old=None, marks=None):
    in_order = json.loads(json.dumps(variables, sort_keys=True))
    return build({name: sorted(hosts) for name, hosts in groups.items()}, {**in_order, **(marks or AWX)}, old)


def conf_of(edit):
    return SlurmConf.parse(edit.record.files["slurm.conf"])


def default_of(edit):
    return [name for name, each in conf_of(edit).partitions.items() if each.get("default") == "YES"][-1]


def shuffled(value, random):
    if isinstance(value, dict):
        return {key: shuffled(value[key], random) for key in random.sample(list(value), len(value))}
    return [shuffled(each, random) for each in value] if isinstance(value, list) else value


@settings(max_examples=25)
@given(st.randoms(use_true_random=False))
def test_with_its_default_and_its_primary_stated_an_inventory_gives_the_same_files_in_any_order(random):
    variables = {**WITH_DEFAULT, "slurm_controller_order": ["zeus", "apollo"]}
    groups = {name: random.sample(hosts, len(hosts)) for name, hosts in TWO.items()}
    from_a_shell = build(TWO, WITH_DEFAULT)
    assert conf_of(from_a_shell).controllers[0][0] == "zeus"
    assert build(groups, shuffled(variables, random)).record.files == from_a_shell.record.files
    assert under_awx(groups, variables).record.files == from_a_shell.record.files


@settings(max_examples=25)
@given(st.randoms(use_true_random=False))
def test_a_built_cluster_keeps_its_default_partition_and_its_files_in_any_order(random):
    first = build(GROUPS, VARIABLES)
    assert default_of(first) == "work"
    assert build(GROUPS, shuffled(VARIABLES, random), first.record).record == first.record
    again = under_awx(GROUPS, VARIABLES, first.record)
    assert (again.record, again.warnings) == (first.record, [])


def test_a_cluster_that_was_recorded_in_the_admins_order_keeps_every_line(monkeypatch):
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(FamilyVariables, "read", FamilyVariables.as_written)
        earlier_release.setattr(ordering, "arranged", lambda wanted, defaults, built: (wanted, ""))
        old = build(GROUPS, VARIABLES).record
    assert "idle_on_node_suspend,cloud_dns" in old.files["slurm.conf"]
    assert old.files["gres.conf"] != build(GROUPS, VARIABLES).record.files["gres.conf"]
    assert build(GROUPS, VARIABLES, old).record == under_awx(GROUPS, VARIABLES, old).record == old
    changed = build(GROUPS, {**VARIABLES, "slurm_conf": {**VARIABLES["slurm_conf"], "KillWait": 8}}, old)
    assert changed.record.files == {**old.files, "slurm.conf": old.files["slurm.conf"].replace("Wait=9", "Wait=8")}


def test_a_list_that_slurm_goes_through_in_turn_can_be_reordered():
    old = build(GROUPS, {"slurm_conf": {"JobSubmitPlugins": ["lua", "all_partitions"]}}).record
    edit = build(GROUPS, {"slurm_conf": {"JobSubmitPlugins": ["all_partitions", "lua"]}}, old)
    assert conf_of(edit).get("JobSubmitPlugins") == "all_partitions,lua"


def test_another_first_partition_is_named_and_only_default_moves_the_default():
    old = build(GROUPS, {"slurm_partitions": {"b": {}, "c": {}}}).record
    edit = build(GROUPS, {"slurm_partitions": {"c": {}, "a": {}, "b": {}}}, old)
    assert default_of(edit) == "b" and "c does not become the default partition" in edit.warnings[0]
    stated = build(GROUPS, {"slurm_partitions": {"b": {}, "c": {"Default": True}}}, old)
    assert (default_of(stated), stated.warnings) == ("c", [])
    assert default_of(under_awx(GROUPS, {"slurm_partitions": {"b": {}, "c": {}}}, stated.record)) == "c"


def test_of_two_partitions_that_claim_the_default_the_one_written_last_has_it():
    variables = {"slurm_partitions": {"z": {"Default": True}, "a": {"Default": True}}}
    first = build(GROUPS, variables)
    assert default_of(first) == default_of(under_awx(GROUPS, variables, first.record)) == "a"
    with pytest.raises(MusterError, match="Set Default: true in exactly one"):
        under_awx(GROUPS, variables)


@pytest.mark.parametrize("source", ["awx", "hosts.json", "script"])
def test_a_first_build_is_refused_where_a_sorted_order_would_choose(source, tmp_path):
    (tmp_path / "script").write_text("#!/bin/sh\n")
    (tmp_path / "script").chmod(0o755)
    marks = AWX if source == "awx" else {"inventory_file": str(tmp_path / source)}
    with pytest.raises(MusterError, match=r"default among debug, gpu, work.*Set Default: true"):
        under_awx(GROUPS, VARIABLES, marks=marks)
    with pytest.raises(MusterError, match=r"slurm_controller_order: \[apollo, zeus\], with the primary first"):
        under_awx(TWO, {}, marks=marks)


def test_an_order_that_no_sorting_gives_is_the_admins():
    edit = build(TWO, {**VARIABLES, "inventory_file": "hosts.json"})
    assert (default_of(edit), conf_of(edit).controllers[0][0]) == ("work", "zeus")


def test_a_sorted_inventory_is_refused_once_the_default_partition_has_left_it():
    old = build(GROUPS, VARIABLES).record
    with pytest.raises(MusterError, match="Set Default: true"):
        under_awx(GROUPS, {"slurm_partitions": {"gpu": {}, "debug": {}}}, old)


def test_a_built_cluster_keeps_its_controllers_in_their_order():
    with pytest.raises(MusterError, match=r"slurm_controller_order: \[zeus, apollo\], as the cluster was built"):
        under_awx(TWO, {}, build(TWO, {}).record)
    three = {**GROUPS, "slurm_controller": ["a", "c", "b"]}
    with pytest.raises(MusterError, match=r"slurm_controller_order: \[a, c, b\]"):
        under_awx(three, {}, build(three, {}).record)
    in_order = {**GROUPS, "slurm_controller": ["a", "b", "c"]}
    old = build(in_order, {}).record
    assert under_awx(in_order, {}, old).record == old


@pytest.mark.parametrize("order", [["zeus"], ["zeus", "apolo"], ["hera", "zeus", "apollo"]])
def test_a_stated_order_must_have_every_controller_and_start_with_one(order):
    with pytest.raises(MusterError, match=r"slurm_controller_order of zeus is .* has zeus, apollo. List each"):
        build(TWO, {"slurm_controller_order": order})


def test_controllers_that_state_different_orders_are_refused():
    own = {"zeus": {"slurm_controller_order": "zeus,apollo"}, "apollo": {"slurm_controller_order": "apollo,zeus"}}
    with pytest.raises(MusterError, match="slurm_controller_order of apollo differs"):
        inventory_of(TWO, by_host=own).group("slurm_controller")


def test_a_mapping_whose_order_matters_to_slurm_keeps_it_or_is_refused():
    nodes = {"slurm_extra_nodes": {"x": {"State": "CLOUD"}, "DEFAULT": {"CPUs": 8}, "w": {"State": "CLOUD"}}}
    assert [conf_of(build(GROUPS, nodes)).nodes[name].get("cpus") for name in "xw"] == [None, "8"]
    plugins = {"slurm_conf": {"JobSubmitPlugins": {"lua": True, "all_partitions": True}}}
    assert conf_of(build(GROUPS, plugins)).get("JobSubmitPlugins") == "lua,all_partitions"
    for variables in (nodes, plugins):
        with pytest.raises(MusterError, match=r"whose order matters.*Give slurm_conf a list under"):
            under_awx(GROUPS, variables)


def test_a_variable_of_a_groups_first_host_must_be_every_hosts_under_awx():
    groups, own = {**GROUPS, "apps": ["n2", "n1"]}, {"n2": {"apps_ports": "30000-30100"}}
    assert APPS.describe(inventory_of(groups, by_host=own)).cluster.catalogue.ports == [30000, 30100]
    with pytest.raises(MusterError, match=r"apps_ports of n1 differs from that of n2.*group_vars/apps"):
        APPS.describe(inventory_of(groups, AWX, own))


def test_a_file_of_settings_stays_as_it_is_where_only_the_order_would_change():
    old = "# ours\nPurgeJobAfter=1month\nDebugFlags=DB_JOB,DB_EVENT\n"
    assert ordering.unless_only_sorted("# ours\nDebugFlags=DB_EVENT,DB_JOB\nPurgeJobAfter=1month\n", old) == old
    for new in (old.replace("1month", "2months"), old.replace(",DB_EVENT", ""), f"{old}DbdPort=1\n", old[7:]):
        assert ordering.unless_only_sorted(new, old) == new
    assert ordering.unless_only_sorted(old, None) == old
