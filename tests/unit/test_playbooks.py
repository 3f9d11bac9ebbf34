"""What drain, resume and remove, and the roles for PBS and Grid Engine, decide before any host is contacted."""

import pytest
from lab.cluster import Run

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
