"""The playbooks under real Ansible, with no host: what they decide at the start, and how a rerun ends."""

import re

import pytest
import yaml
from lab.cluster import Run
from lab.hosts import CHECKOUT

INVENTORY = """
[slurm_controller]
shead
[slurm_compute]
c01.example.org
[pbs_server]
phead
[pbs_compute]
p1
[gridengine_master]
ghead
[gridengine_compute]
g1
[all:vars]
ansible_ssh_executable=false
"""
SITE = {"import_playbook": str(CHECKOUT / "site.yml")}
OWN_TASK = {"debug": {"msg": "The admin's turn"}}


def play(tmp_path, playbook, *variables, inventory=INVENTORY):
    (tmp_path / "hosts").write_text(inventory)
    return Run.of(["ansible-playbook", "-v", "-i", tmp_path / "hosts", playbook, *(f"-e{each}" for each in variables)])


@pytest.mark.parametrize(
    ("variable", "words"),
    [
        ("other=1", "never means all"),
        ("nodes=' '", "never means all"),
        ("nodes=shead", "matches no compute node"),
        ("node_names=x", "scheduler set to one of"),
    ],
)
def test_a_selection_that_is_empty_or_unclear_is_refused(tmp_path, variable, words):
    play(tmp_path, "playbooks/remove.yml", variable).refused(words)


def test_each_scheduler_gets_its_own_hosts_and_its_turn(tmp_path):
    run = play(tmp_path, "playbooks/resume.yml", "nodes=*_compute:!g1")
    assert "Nodes to resume (slurm): c01 Nodes to resume (pbs): p1" in run.text
    assert ("-> phead" in run.text, "-> ghead" in run.text) == (True, False)
    assert all(f"{head}: " in run.text.partition("FAILED!")[2] for head in ("shead", "phead"))
    assert run.status


@pytest.mark.parametrize(
    ("inventory", "variable", "words"),
    [
        ("[pbs_compute]\np1", "x=1", "pbs_server is empty"),
        (INVENTORY, '{"pbs_conf": {"PBS_SCP": "a; b"}}', "A shell reads that file"),
        (INVENTORY, "gridengine_slot=4", "Did you mean gridengine_slots"),
    ],
    ids=["no server", "pbs_conf", "near miss"],
)
def test_site_yml_refuses_a_wrong_inventory_first(tmp_path, inventory, variable, words):
    assert "UNREACHABLE" not in play(tmp_path, "site.yml", variable, inventory=inventory).refused(words).output


def rerun(tmp_path, plays, more_nodes=""):
    """On a built cluster that answers from a table."""
    nodes = f"[slurm_controller]\nhead\n[slurm_compute]\nc1\n{more_nodes}\n"
    (tmp_path / "hosts").write_text(f"{nodes}[all:vars]\nansible_connection=table\nansible_become=false\n")
    (tmp_path / "own.yml").write_text(yaml.safe_dump(plays))
    command = [
        "ansible-playbook",
        "-i",
        tmp_path / "hosts",
        "-eansible_python_interpreter=python3",
        tmp_path / "own.yml",
    ]
    table = str(CHECKOUT / "tests/bench/connections")
    return Run.of(command, ANSIBLE_CONNECTION_PLUGINS=table, BENCH_NODES="c[1-2]", BENCH_SENT=str(tmp_path))


def test_a_rerun_has_one_task_for_a_node_and_the_next_play_runs(tmp_path):
    run = rerun(tmp_path, [SITE, {"hosts": "head", "gather_facts": False, "tasks": [OWN_TASK]}]).succeeded()
    assert re.search(r"(?m)^c1 +: ok=1 .* skipped=0 ", run.output)
    assert (run.output.count("\nSUMMARY"), "The admin's turn" in run.output) == (1, True)


def test_a_role_with_nothing_to_do_does_not_end_the_admins_play(tmp_path):
    tasks = [{"import_role": {"name": "muster.hpc.slurm_install"}}, OWN_TASK]
    run = rerun(tmp_path, [{"hosts": "all", "gather_facts": False, "tasks": tasks}]).succeeded()
    assert "The admin's turn" in run.output


def test_a_rerun_fails_for_a_host_that_fails_while_the_others_have_nothing_to_do(tmp_path):
    run = rerun(tmp_path, [SITE], "c2 ansible_connection=no_such_kind")
    assert (run.status, run.failed, run.output.count("\nSUMMARY")) == (2, {"c2"}, 1)
