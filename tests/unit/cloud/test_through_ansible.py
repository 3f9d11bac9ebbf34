"""The inventory plugin and the modules, run by Ansible itself against the stand-in."""

import json

import pytest
import yaml
from ansible_collections.muster.hpc.plugins.inventory import cyclecloud
from ansible_collections.muster.hpc.plugins.modules import (
    cyclecloud_cluster_info,
    cyclecloud_node,
    cyclecloud_node_info,
)
from lab.cluster import Run


@pytest.fixture(name="source")
def inventory_source(cloud, tmp_path):
    cloud.state.add("hpc-1", "hpc", Interruptible=True, PlacementGroupId="{{ 6 * 7 }}")
    cloud.state.add("a-backup", "scheduler")["Configuration"]["slurm"]["is_primary_scheduler"] = False
    cloud.state.add("scheduler", "scheduler")
    cloud.state.add("asleep", "hpc")["TargetState"] = "Deallocated"
    cloud.state.add("booting", "hpc", PrivateIp="", Hostname=None)
    source = tmp_path / "lab.cyclecloud.yml"
    source.write_text(cyclecloud.EXAMPLES.replace("genomics", json.dumps(cloud.state.name)))
    return source


def listing(cloud, source, *arguments):
    saved = source.with_name("listing.json")
    run = Run.of(["ansible-inventory", "-i", source, "--list", "--output", saved, *arguments], **cloud.environment)
    return json.loads(saved.read_text()), run


def test_hosts_groups_and_constructed_options_from_one_request(cloud, source):
    listed, run = listing(cloud, source)
    groups = {name: group["hosts"] for name, group in listed.items() if "hosts" in group}
    assert groups["slurm_controller"] == ["scheduler", "a-backup"]
    order = listed["_meta"]["hostvars"]["a-backup"]["slurm_controller_order"]
    assert [each if isinstance(each, str) else each["__ansible_unsafe"] for each in order] == ["scheduler", "a-backup"]
    assert groups["slurm_compute"] == groups["nodearray_hpc"] == groups["spot"] == ["hpc-1"]
    assert groups["slurm_database"] == ["scheduler"]
    assert sorted(groups["size_Standard_F2s_v2"]) == sorted(groups["cyclecloud"]) == ["a-backup", "hpc-1", "scheduler"]
    assert "no address for booting" in run.text
    assert len(cloud.state.requests) == 1
    assert not any(secret in json.dumps(listed, ensure_ascii=False) for secret in ("db-secret", cloud.state.password))


def test_what_cyclecloud_sends_is_never_a_template(cloud, source):
    message = "msg={{ ansible_user }}@{{ ansible_host }}:{{ cyclecloud_placement_group }}"
    run = Run.of(["ansible", "-i", source, "hpc-1", "-m", "debug", "-a", message], **cloud.environment)
    assert "cycleadmin@10.0.0.4:{{ 6 * 7 }}" in run.succeeded().output


def test_the_cache_saves_the_request_and_holds_no_secret(cloud, source, tmp_path):
    with source.open("a") as stream:
        stream.write(f"cache: true\ncache_plugin: ansible.builtin.jsonfile\ncache_connection: {tmp_path / 'cache'}\n")
    assert listing(cloud, source)[0] == listing(cloud, source)[0]
    assert len(cloud.state.requests) == 1
    (stored,) = (path.read_text() for path in (tmp_path / "cache").iterdir())
    assert "hpc-1" in stored
    assert "db-secret" not in stored
    Run.of(["ansible-playbook", "-i", source, "--flush-cache", "--list-hosts", "site.yml"], **cloud.environment)
    assert len(cloud.state.requests) == 2


def test_a_wrong_password_never_reads_as_an_empty_cluster(cloud, source):
    environment = {**cloud.environment, "CYCLECLOUD_PASSWORD": "wrong-secret"}
    run = Run.of(["ansible-playbook", "-i", source, "site.yml"], **environment).refused(
        "refused the password of muster"
    )
    assert "wrong-secret" not in run.output


def play(tmp_path, tasks, **environment):
    (tmp_path / "play.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": tasks}]))
    return Run.of(["ansible-playbook", "-vvv", "--diff", tmp_path / "play.yml"], **environment)


def test_the_documented_examples_run(cloud, tmp_path):
    for number in (1, 2):
        cloud.state.add(f"hpc-{number}", "hpc", Hostname=f"my-lab-hpc-{number}")
    modules = (cyclecloud_node_info, cyclecloud_node, cyclecloud_cluster_info)
    run = play(tmp_path, [task for each in modules for task in yaml.safe_load(each.EXAMPLES)], **cloud.environment)
    assert "Standard_F2s_v2: 56" in run.succeeded().output
    assert list(cloud.state.nodes) == ["hpc-1", "hpc-2", "hpc-3", "hpc-4"]
    assert not any(secret in run.output for secret in ("db-secret", cloud.state.password))


def test_a_modules_failure_has_neither_a_traceback_nor_the_password(cloud, tmp_path):
    task = {"muster.hpc.cyclecloud_node_info": {**cloud.options, "password": "wrong-secret"}}
    assert "wrong-secret" not in play(tmp_path, [task]).refused("refused the password of muster").output
