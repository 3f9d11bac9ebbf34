"""Values as admins type them mean what the clean ones do, in every family."""

import json

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core import typed
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import checked
from ansible_collections.muster.hpc.plugins.module_utils._families import registry
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import (
    Settings as AutoscaleSettings,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.account_tree import declared_tree
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.settings import Settings
from ansible_collections.muster.hpc.plugins.plugin_utils.variables import AllVariables
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of
from stand_ins.new_hosts import NewHosts
from stand_ins.play import Link, Play

GROUPS = {
    "slurm_controller": ["head"],
    "slurm_database": ["head"],
    "slurm_compute": ["c1", "c2"],
    "cluster_base": ["head", "c1", "c2"],
    "apps": ["head", "c1"],
    "telemetry": ["head"],
    "pbs_server": ["ph"],
    "pbs_compute": ["p1"],
    "gridengine_master": ["gh"],
    "gridengine_compute": ["g1"],
}
WORDS = st.lists(st.from_regex(r"/?[a-z][a-z0-9]{0,5}(\[0[1-3],0[5-7]\])?", fullmatch=True), min_size=1, max_size=4)


def described(text):
    inventory = inventory_of(GROUPS, yaml.safe_load(text))
    return [family.describe(inventory) for family in registry.families() if family.is_used(inventory)]


@pytest.mark.parametrize(
    ("as_typed", "clean"),
    [
        ("slurm_required_mounts: /home,/scratch", "slurm_required_mounts: [/home, /scratch]"),
        ('slurm_required_mounts: "/home\\r\\n/scratch\\r\\n"', "slurm_required_mounts: [/home, /scratch]"),
        ('slurm_required_mounts: "- /home\\n- /scratch"', "slurm_required_mounts: [/home, /scratch]"),
        ("""slurm_required_mounts: '["/home", "/scratch"]'""", "slurm_required_mounts: [/home, /scratch]"),
        ("gridengine_hostgroups: '@a, @b'", "gridengine_hostgroups: ['@a', '@b']"),
        ("slurm_topology_conf: 'SwitchName=s Nodes=c1,c2'", "slurm_topology_conf: ['SwitchName=s Nodes=c1,c2']"),
        ("slurm_confinement: 0", "slurm_confinement: false"),
        ("slurm_health: 1", "slurm_health: true"),
        ("cluster_home: '0'", "cluster_home: false"),
        ("{slurm_cluster_name: '', apps_ports: ' ', telemetry_interval: '', slurm_conf: ''}", "{}"),
        ("slurm_cluster_name: 2026", "slurm_cluster_name: '2026'"),
        ("slurm_partitions: {3090: {hosts: c1}}", "slurm_partitions: {'3090': {hosts: c1}}"),
        ("slurm_partitions: '{batch: {hosts: c1}}'", "slurm_partitions: {batch: {hosts: c1}}"),
        ("slurm_node_conf: {RealMemory: 64GB}", "slurm_node_conf: {RealMemory: 65536}"),
        ("telemetry_spool_megabytes: 2 GiB", "telemetry_spool_megabytes: 2048"),
        ("cluster_users: {ann: {groups: 'video, sudo'}}", "cluster_users: {ann: {groups: [video, sudo]}}"),
    ],
)
def test_a_variable_as_it_is_typed_builds_the_same_cluster(as_typed, clean):
    assert described(as_typed) == described(clean)
    assert clean == "{}" or described(clean) != described("{}")


@pytest.mark.parametrize(
    ("as_typed", "clean"),
    [
        ("{a: {MaxWall: UNLIMITED, MaxJobs: infinite}}", "{a: }"),
        ("{a: {GrpTRES: {mem: 64GB, cpu: -1}}}", "{a: {GrpTRES: {mem: 65536}}}"),
        ("{40213: {users: [7up]}}", "{'40213': {users: [7up]}}"),
        ("{a: {users: 'ann, bob', QOS: 'normal, long'}}", "{a: {users: [ann, bob], QOS: [normal, long]}}"),
    ],
)
def test_accounts_as_they_are_typed(as_typed, clean):
    first, second = (declared_tree({"accounts": yaml.safe_load(each)}, "it") for each in (as_typed, clean))
    assert first == second


def test_spaces_after_commas_do_not_reach_slurm_and_stay_in_free_text():
    cluster = Settings.from_yaml({"SchedulerParameters": "bf_continue, defer"}, "it")
    assert list(cluster.lines()) == ["SchedulerParameters=bf_continue,defer"]
    node = Settings.from_yaml({"Features": "ib, avx2", "Reason": "fan, disk"}, "it", one_line=True)
    assert (node.get("Features"), node.get("Reason")) == ("ib,avx2", "fan, disk")


def test_a_number_in_quotes_in_autoscale_json_is_a_number(tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"idle_timeout": "600", "boot_timeout": {"gpu": "90"}, "read_only": 0}))
    settings = AutoscaleSettings.load(tmp_path / "a.json")
    assert (settings.timeout("idle_timeout", "gpu"), settings.timeout("boot_timeout", "gpu")) == (600, 90)


def test_a_user_may_have_capitals_a_leading_digit_and_a_primary_group():
    inventory = inventory_of(GROUPS, {"cluster_users": {"JSmith": {"group": "users"}, "3dlab": None}})
    spec = next(each for each in registry.families() if each.name == "cluster_base").describe(inventory)
    users = inventory.attach[spec.hosts["c1"].people].users
    assert [(each.name, each.group) for each in users] == [("3dlab", ""), ("JSmith", "users")]


@pytest.mark.parametrize(
    ("group", "meant"),
    [
        ("slurm-database", "slurm_database"),
        ("slurm_databases", "slurm_database"),
        ("cluster-base", "cluster_base"),
        ("pbs-compute", "pbs_compute"),
        ("Telemetry", "telemetry"),
    ],
)
def test_a_group_that_is_close_to_one_of_ours_is_named_with_the_suggestion(group, meant):
    inventory = inventory_of({"slurm_controller": ["head"], group: ["other"], "gpu": ["head"], "web": ["www"]})
    assert inventory.misspelt_groups() == [f"The group {group} is not one of Muster's. Did you mean {meant}?"]


def test_a_refusal_names_the_misspelt_group_that_may_be_its_cause(tmp_path):
    inventory = inventory_of({"slurm_controler": ["head"], "slurm_compute": ["c1"]})
    [(_host, fault)] = Play(tmp_path / "store", inventory, Link(NewHosts())).to_its_end().failures
    assert "slurm_controller is empty" in fault and "slurm_controler is not one of Muster's" in fault


def alias_bomb():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x]"]
    return "\n".join([*lines, *(f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 15))])


def test_an_alias_bomb_is_refused_before_it_is_expanded():
    host = AllVariables(lambda name: {"slurm_conf": yaml.safe_load(alias_bomb())}, None).of("head")
    with pytest.raises(MusterError, match="slurm_conf of head stands for over 1,000,000 values"):
        host.value("slurm_conf")
    with pytest.raises(MusterError, match="the answer stands for over"):
        checked(alias_bomb(), {"type": "dict"}, "the answer")


@given(WORDS, st.sampled_from([",", ", ", " ,", "\n", "\r\n", ",\n", "\n\n"]))
def test_a_list_reads_the_same_however_its_entries_are_parted(entries, parting):
    assert typed.as_list(parting.join(entries) + parting) == entries


@given(st.integers(1, 10**6), st.sampled_from("MGT"), st.sampled_from(["{}{}", "{} {}B", "{}{}iB"]), st.booleans())
def test_a_size_counts_by_1024_in_any_spelling(number, unit, form, in_lower_case):
    text = form.format(number, unit)
    wanted = number * 1024 ** "MGT".index(unit)
    assert typed.as_amount(text.lower() if in_lower_case else text, in_megabytes=True) == wanted


@given(st.text("[]{}-,:&* \n'\"01.GaB", max_size=15), st.sampled_from(["list", "dict", "int", "bool", "str"]))
def test_any_text_becomes_its_type_or_is_refused_by_name(text, kind):
    try:
        value = checked(text, {"type": kind}, "the variable")
    except MusterError as refusal:
        assert str(refusal).startswith("the variable")
    else:
        assert value is None or type(value).__name__ == kind
