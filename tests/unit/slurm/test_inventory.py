"""What the inventory alone shows to be wrong."""

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.family import FAMILY
from lab.cluster import Run
from stand_ins.inventory import inventory_of

GROUPS = {"slurm_controller": ["head"], "slurm_compute": ["c01", "c02.example.org"], "gpu": ["c01"], "web": ["www"]}


def describe(everywhere="{}", groups=None, **own):
    by_host = {name: yaml.safe_load(text) for name, text in own.items()}
    return FAMILY.describe(inventory_of({**GROUPS, **(groups or {})}, yaml.safe_load(everywhere), by_host))


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        (
            "slurm_partitions: {p: {groups: [gpus]}}",
            "slurm_partitions of head: p names the group gpus.*Did you mean gpu",
        ),
        ("slurm_partitions: {p: {groups: web}}", "web, which has no compute node"),
        ("slurm_partitions: {p: {MaxTime: 12:00:00}}", 'p: MaxTime is the number 43200.*"12:00:00"'),
        ("slurm_partitions: {p: {hosts: 'c[01:02]'}}", "bad range '01:02'"),
        ("slurm_partitions: {'a b': {}}", "cannot use 'a b' as a partition name"),
        ("slurm_partitions: [batch]", "slurm_partitions of head is .'batch'.*Give a mapping"),
        ("slurm_confinement: maybe", "slurm_confinement of head is 'maybe'.*true or false"),
        ("slurm_cluster_name: 20.26", "Put it in quotes"),
        ("slurm_partition: {}", "head has the variable slurm_partition.*Did you mean slurm_partitions"),
        ("slurm_config: {}", "Did you mean slurm_conf"),
        ("SLURM_CONF: {}", "Did you mean slurm_conf"),
        ("slurm_node_conf_gpu: Weight=1", "slurm_node_conf_gpu of c01"),
        ("slurm_node_name: same", "c01 and c02.example.org both have the node name same"),
        ("slurm_address: localhost", "The address of head is localhost"),
        ("slurm_memory_margin: 512", "slurm_memory_margin of c01 is 512"),
        ("slurm_prolog: /etc/prolog.sh", "not with #!"),
        ("slurm_munge_key: c2hvcnQ=", "slurm_munge_key of head is not 32 to 1024 bytes"),
        ("slurm_conf: {StateSaveLocation: state}", "absolute path"),
        ("slurm_conf: {ClusterName: null}", "removes ClusterName"),
        ("slurm_repository: {url: 'https://repo.example.org'}", "no signing_key"),
        ("slurm_packages: {nodes: [x]}", "has the key nodes"),
        ("slurm_plugstack_conf: [x11.so]", "required, optional or include"),
    ],
)
def test_a_wrong_variable_is_named_with_its_host_and_the_fix(variables, words):
    with pytest.raises(MusterError, match=words):
        describe(variables)


@pytest.mark.parametrize(
    ("groups", "words"),
    [
        ({"slurm_controller": []}, "slurm_controller is empty"),
        ({"slurm_compute": ["10.0.0.5"]}, "cannot use '10.0.0.5'.*Set slurm_node_name for 10.0.0.5"),
        ({"slurm_compute": ["all.example.org"]}, "reserved"),
        ({"slurm_compute": ["c01.a", "C01.b"]}, "both have the node name"),
        ({"slurm_database": ["a", "b"]}, "A cluster has one"),
    ],
)
def test_wrong_groups(groups, words):
    with pytest.raises(MusterError, match=words):
        describe(groups=groups)


@pytest.mark.parametrize("password", ["0123456", "'quoted\"secret'", "[secret]"])
def test_a_refused_password_is_not_shown(password):
    with pytest.raises(MusterError, match="slurm_database_password of head") as refusal:
        describe(f"slurm_database_password: {password}", {"slurm_database": ["head"]})
    assert not any(part in str(refusal.value) for part in ("secret", "123456", str(0o123456)))


def test_a_cluster_wide_variable_that_would_be_ignored_is_refused():
    with pytest.raises(MusterError, match="slurm_conf of c01 differs from that of head"):
        describe(c01="slurm_conf: {KillWait: 5}")


def test_the_admins_own_variables_and_survey_answers_are_fine():
    spec = describe("{vault_slurm_database_password: x, slurm_info: 1, slurm_version: 2, slurm_confinement: 'False'}")
    assert (spec.notes[0].config["confinement"], spec.cluster.shared.confinement) == (False, False)


def test_node_settings_add_up_in_name_order_and_partitions_get_node_names():
    spec = describe(
        "slurm_partitions: {p: {groups: [gpu], hosts: c02.example.org}}",
        c01="{slurm_node_conf_b: {weight: 3}, slurm_node_conf: {Weight: 1}, slurm_node_conf_a: {Features: [x, y]}}",
    )
    assert spec.hosts["c01"].node["conf"] == {"Weight": ["3"], "Features": ["x,y"]}
    assert spec.notes[0].config["partitions"] == {"p": {"hosts": "c[01-02]"}}


def test_site_yml_refuses_before_it_contacts_a_host(tmp_path):
    inventory = tmp_path / "hosts"
    inventory.write_text("[slurm_compute]\nc01\n[all:vars]\nansible_ssh_executable=/no/such/ssh\n")
    run = Run.of(["ansible-playbook", "-i", inventory, "site.yml"]).refused("slurm_controller is empty, and c01 need")
    assert "/no/such/ssh" not in run.output


def test_a_plays_own_variables_count_and_are_templated_for_each_host(tmp_path):
    (tmp_path / "hosts").write_text("[slurm_controller]\nhead\n[slurm_compute]\nc01\nc02\n")
    check = {
        "muster.hpc._run": {"part": "describe", "families": ["slurm"]},
        "vars": {"muster_job": "site"},
        "run_once": True,
    }
    address = "{{ inventory_hostname }}{{ '!' if inventory_hostname == 'c02' else '-' }}ib"
    play = {"hosts": "all", "gather_facts": False, "vars": {"slurm_address": address}, "tasks": [check]}
    (tmp_path / "own.yml").write_text(yaml.safe_dump([play]))
    Run.of(["ansible-playbook", "-i", tmp_path / "hosts", tmp_path / "own.yml"]).refused(
        "slurm_address of c02", "c02!ib"
    )


def test_ansible_doc_finds_the_modules_in_a_clone():
    assert "wait_timeout" in Run.of(["ansible-doc", "muster.hpc.slurm_node"]).succeeded().output


def test_a_host_gets_each_of_several_repositories_and_a_bad_one_is_named():
    listed = "slurm_repositories: [{url: 'file:/a', trusted: yes}, {url: 'file:/b', %s}]"
    own = describe(listed % "trusted: yes").hosts["c01"].own
    assert [each["url"] for each in own.repositories] == ["file:/a", "file:/b"]
    with pytest.raises(MusterError, match=r"slurm_repositories.* has no signing_key"):
        describe(listed % "trusted: 'no'")
    with pytest.raises(MusterError, match="trustd"):
        describe(listed % "trustd: yes")
