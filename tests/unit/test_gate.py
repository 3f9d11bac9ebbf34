"""What stops a run before its first change: hosts that are not this cluster's, and mass removals."""

from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.allegiance import Allegiance
from ansible_collections.muster.hpc.plugins.module_utils._engine.gate import Consent, check_run
from ansible_collections.muster.hpc.plugins.module_utils._engine.mass_removal import Removal
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.run import Run
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import Store
from ansible_collections.muster.hpc.plugins.module_utils._engine.standing import Standing, check_busy_node_keeps_name
from ansible_collections.muster.hpc.plugins.module_utils._families.registry import family_named
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.allegiance import (
    check_controller_keeps_name,
    check_keeps_its_name,
    check_takes_no_name,
    judge,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.notes import Objections
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import HEADER
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.spec import Survey
from stand_ins.inventory import inventory_of
from stand_ins.machine import InstantClock

NODE = SlurmHost("c01", ["compute"], node_name="c01", primary="head.example.org")
BUILT = Live(
    slurm_conf_digest="x", key_digests={"munge": "ours"}, controller_names=["ctl"], cluster_name="a", nodes="c01"
)
OURS = "ClusterName=A\r\nSlurmctldHost=ctl(10.0.0.1)\r\n"


@pytest.fixture(name="refusal")
def the_gates_answer(tmp_path):
    run = Run(
        inventory_of({"slurm_controller": ["head"], "pbs_server": ["head"]}), Store(tmp_path), None, InstantClock(), []
    )

    def answer(found=None, family="slurm", slurm_is_built=True, removals=(), heads_refusal="", **consent):
        run.describe([family_named(family)])
        run.note(Survey(BUILT if slurm_is_built else Live()))
        run.note(Objections(removals, heads_refusal))
        standings = {host: Standing(allegiances={family: each}) for host, each in (found or {}).items()}
        try:
            check_run(standings, {family: family_named(family).head_standing(run)}, Consent(**consent))
        except MusterError as refused:
            return str(refused)
        return ""

    return answer


@pytest.mark.parametrize(
    ("live", "conf", "key", "jobs", "other"),
    [
        (BUILT, "ClusterName=b\nSlurmctldHost=ctl", "ours", [], "the Slurm cluster b of ctl"),
        (BUILT, "clustername = a\nControlMachine=far", "theirs", ["7"], "the Slurm cluster a of far"),
        (replace(BUILT, nodes="c02"), OURS, "theirs", [], "a Slurm cluster with another munge key"),
        (BUILT, "", "theirs", ["7"], "a Slurm cluster with another munge key"),
        (Live(controller_names=["new"]), OURS, "theirs", [], "the Slurm cluster a of ctl"),
        (BUILT, OURS, "ours", ["7"], ""),
        (BUILT, OURS, "before a rotation", ["7"], ""),
        (BUILT, "", "the package's", [], ""),
    ],
)
def test_a_node_is_anothers_by_its_names_or_by_its_key(live, conf, key, jobs, other):
    assert judge(NODE, live, conf, key, jobs).other == other


def test_a_busy_node_is_never_taken_and_an_idle_one_only_when_released(refusal):
    found = {"c1": Allegiance(other="the cluster b", jobs=["7"]), "c2": Allegiance(other="the cluster b")}
    assert "c[1-2] belongs to the cluster b and runs job 7." in refusal(found)
    assert "Refused: c1 belongs" in refusal(found, may_take={"c1", "c2"})
    assert not refusal({"c2": found["c2"]}, may_take={"c2"})


def test_a_blank_head_is_lost_only_beside_hosts_that_have_joined_it(refusal):
    joined = judge(NODE, Live(controller_names=["ctl"]), OURS, "a key", [])
    assert "playbook restore" in refusal({"c01": joined}, slurm_is_built=False)
    assert not refusal({"c01": joined}, slurm_is_built=False, may_take={"c01"})
    assert not refusal({"c01": Allegiance()}, slurm_is_built=False)
    assert not refusal({"c01": joined})
    assert "PBS_HOME" in refusal({"head": Allegiance(lacks="has no datastore"), "n1": joined}, "pbs")


def test_a_busy_node_keeps_its_name():
    unit = f"{HEADER}ExecStart=/usr/sbin/slurmd --systemd -N old --conf-server head:6817\n"
    check_keeps_its_name(NODE, unit, [])
    with pytest.raises(MusterError, match=r"naming it c01 would end job 7\. Set slurm_node_name: old"):
        check_keeps_its_name(NODE, unit, ["7"])


def test_neither_a_controller_nor_a_busy_node_of_another_scheduler_gets_a_new_host_name():
    check_controller_keeps_name("drifted", "ctl", BUILT)
    check_controller_keeps_name("ctl", "", BUILT)
    check_busy_node_keeps_name("n1", "n2", [])
    with pytest.raises(MusterError, match="Set hostname_name: ctl"):
        check_controller_keeps_name("ctl", "new", BUILT)
    with pytest.raises(MusterError, match="would cut job 7 off"):
        check_busy_node_keeps_name("n1", "n2", ["7"])


def test_a_machine_takes_the_name_of_neither_a_busy_node_nor_a_second_one():
    unit = f"{HEADER}ExecStart=/usr/sbin/slurmd -N {{}}\n"
    check_takes_no_name(NODE, unit.format("c01"), BUILT, ["7"])
    check_takes_no_name(NODE, "", BUILT, [])
    check_takes_no_name(NODE, unit.format("old"), replace(BUILT, nodes="old"), [])
    with pytest.raises(MusterError, match="is not the node c01, and its slurmd would end job 7"):
        check_takes_no_name(NODE, "", BUILT, ["7"])
    with pytest.raises(MusterError, match="would take that node's place, and drop c02"):
        check_takes_no_name(NODE, unit.format("c02"), BUILT, [])


def test_forgotten_variables_are_named_before_the_jobs_that_they_would_end(refusal):
    said = refusal(removals=[going("users", 9, 9)], heads_refusal="Refused: dropping partition debug")
    assert said.index("group_vars") < said.index("head: Refused: dropping partition debug")


def going(kind, count, of):
    names = [f"{kind[0]}{number}" for number in range(of)]
    return Removal.between(kind, names, names[count:], are_hosts=kind == "nodes")


@pytest.mark.parametrize(
    ("removals", "is_mass"),
    [
        ([going("users", 6, 23)], True),
        ([going("users", 6, 24)], False),
        ([going("users", 5, 5), going("settings", 4, 5), going("partitions", 0, 0)], False),
        ([going("partitions", 1, 1), going("settings", 2, 2)], True),
        ([going("users", 1, 1), going("users", 1, 1)], False),
        ([going("nodes", 1, 2)], False),
        ([going("nodes", 2, 5)], False),
    ],
)
def test_a_mass_removal_is_refused_unless_allowed_and_an_everyday_edit_is_not(refusal, removals, is_mass):
    assert ("cluster_allow_removals=true" in refusal(removals=removals)) == is_mass
    assert not refusal(removals=removals, may_remove=True)


@pytest.mark.parametrize(("seen", "of"), [(1, 3), (2, 4), (3, 9), (100, 300)])
def test_a_job_slice_prunes_nothing(refusal, seen, of):
    assert f"would remove {of - seen} of {of} nodes (n0, n1" in refusal(removals=[going("nodes", of - seen, of)])
