"""What the transaction makes of a rehearsal's findings, and when it asks for one."""

import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import head_calls, timeouts
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.plan import PlanRefusedError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.preview import Proposal
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal.findings import (
    AffectedJob,
    Findings,
    RejectedShape,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.transaction import raise_timeouts
from stand_ins.controller import NODE, Controller

A_DAY = {"batch": {"MaxTime": "1-0"}}
WAITS = AffectedJob("4182", "alice", "relax-7", "waits", "PartitionTimeLimit")
LINE = "job 4182 (alice, relax-7): would wait for good, PartitionTimeLimit"
NO_SHADOW = Findings(no_shadow="unshare: Operation not permitted.")


@pytest.fixture(name="controller")
def a_built_controller(tmp_path, shadow):
    controller = Controller(tmp_path)
    controller.build()
    shadow.asked.clear()
    return controller


def refused(controller, **options):
    before = controller.conf_file.read_text()
    with pytest.raises(PlanRefusedError) as refusal:
        controller.configure(**options)
    assert controller.conf_file.read_text() == before
    return refusal.value


def plan_of_site(controller, prune=False, **options):
    config = {"conf": None, "pmix": False, "qos": [], "nodes": {}, "listed_nodes": "c[1-2]", "nodes_were_probed": True}
    config |= {"controllers": controller.controllers, **options}
    return head_calls.plan(controller.head, "", Proposal(config, prune, None)).plan


@pytest.mark.parametrize("dry_run", [True, False])
def test_a_refusal_for_stranding_has_the_job_the_action_and_the_diff(controller, shadow, dry_run):
    shadow.findings = Findings(jobs=[WAITS])
    refusal = refused(controller, partitions=A_DAY, dry_run=dry_run)
    assert LINE in str(refusal)
    assert "slurm_allow_stranding" in str(refusal)
    assert refusal.plan.lines == ["Action: reconfigure", LINE]
    assert ["MaxTime=1-0" in each["after"] for each in refusal.diff] == [True]


@pytest.mark.parametrize("fate", ["waits", "vanishes"])
def test_the_flag_lets_stranding_through_and_the_job_is_still_named(controller, shadow, fate):
    shadow.findings = Findings(jobs=[AffectedJob("7", "bob", "x", fate)])
    refused(controller, partitions=A_DAY)
    result = controller.configure(partitions=A_DAY, allow_stranding=True)
    assert "MaxTime=1-0" in controller.conf_file.read_text()
    assert [each.partition(":")[0] for each in result["warnings"]] == ["job 7 (bob, x)"]
    assert [job["fate"] for job in result["plan"]["jobs"]] == [fate]


@pytest.mark.parametrize(
    ("findings", "words"),
    [
        (Findings(jobs=[WAITS, AffectedJob("7", "bob", "x", "ends")]), "job 7 (bob, x): would be ended"),
        (Findings(not_started="fatal: no such plugin"), "It said: fatal: no such plugin."),
    ],
)
def test_no_flag_lets_a_job_end_or_slurmctld_fail(controller, shadow, findings, words):
    shadow.findings = findings
    assert words in str(refused(controller, partitions=A_DAY, allow_stranding=True, allow_unrehearsed=True))


def test_all_else_that_a_rehearsal_finds_is_a_warning(controller, shadow):
    shadow.findings = Findings(
        jobs=[AffectedJob("7", "bob", "x", "exposed")],
        unusable_nodes={"c2": "it is in no partition"},
        broken_commands={"srun": "No partition specified"},
        shapes=[RejectedShape("--time=2-0", "too long", 40, 1)],
        not_rehearsed=["job_submit.lua needs a socket."],
    )
    assert controller.configure(partitions=A_DAY)["warnings"] == [
        "job 7 (bob, x): could be preempted",
        "No job could use c2 any more: it is in no partition",
        "A plain srun would fail: No partition specified",
        "sbatch --time=2-0 (40 jobs of 1 user in the last 30 days): would be rejected, too long",
        "Not rehearsed: job_submit.lua needs a socket.",
    ]


def test_a_listed_hazard_shows_its_jobs_beside_the_rehearsals_and_never_yields_a_running_one(controller, shadow):
    controller.submit(1, nodes="c1")
    shadow.findings = Findings(jobs=[WAITS])
    refusal = refused(controller, conf={"SlurmdPort": 7000}, allow_stranding=True)
    assert "would end job 1." in str(refusal)
    assert refusal.plan.job_lines == ["job 1 (alice, relax): would be ended", LINE]


def test_a_listed_hazard_that_takes_only_queued_jobs_yields_to_the_flag(controller):
    controller.configure(partitions={"spare": {"Nodes": "ALL"}})
    controller.submit(1, Partition="spare")
    assert "slurm_allow_stranding" in str(refused(controller, partitions={"spare": None}))
    controller.configure(partitions={"spare": None}, allow_stranding=True)
    assert "spare" not in controller.conf_file.read_text()


def test_a_rerun_with_no_change_starts_no_shadow(controller, shadow):
    controller.configure(partitions=A_DAY)
    assert len(shadow.asked) == 1
    assert not controller.configure(partitions=A_DAY)["changed"]
    assert len(shadow.asked) == 1


def test_a_rerun_with_no_change_imports_nothing_of_the_rehearsal(controller):
    root = Path(__file__).resolve().parents[3]
    script = f"""
import pathlib, sys
sys.path[:0] = [{str(root / "tests")!r}, {str(root / "collections")!r}]
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import head_calls
from stand_ins.controller import Controller
controller = Controller(pathlib.Path({str(controller.folder)!r}))
controller.state = "active"
print(controller.configure()["changed"], *(name.partition("_families.slurm.")[2] for name in sys.modules))
"""
    changed, *loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert changed == "False"
    assert "transaction" in loaded
    heavy = [name for name in loaded if name.startswith(("shadow", "rehearsal.", "judging", "applying"))]
    assert heavy == ["rehearsal.findings"]


def test_a_plan_that_has_passed_is_rehearsed_again_only_for_other_files_or_another_queue(controller, shadow):
    controller.submit(1, Reason="Resources")
    shadow.findings = Findings(jobs=[WAITS])
    planned = encode(plan_of_site(controller, partitions=A_DAY, allow_stranding=True))
    controller.jobs[0]["Reason"] = "Priority"

    def rehearsals(partitions):
        shadow.asked.clear()
        result = controller.configure(dry_run=True, partitions=partitions, planned=planned, allow_stranding=True)
        assert result["warnings"] == [LINE]
        return len(shadow.asked)

    assert rehearsals(A_DAY) == 0
    assert rehearsals({"batch": {"MaxTime": "1:00"}}) == 1
    controller.submit(2)
    assert rehearsals(A_DAY) == 1


def test_a_refused_plan_spares_no_rehearsal(controller, shadow):
    shadow.findings = Findings(jobs=[WAITS])
    plan = plan_of_site(controller, partitions=A_DAY)
    assert (LINE in plan.refusal, plan.rehearsed) == (True, "")


def test_raising_timeouts_and_putting_them_back_is_never_rehearsed(controller, shadow):
    raise_timeouts(controller.head, [timeouts.SLURMD, timeouts.MESSAGE])
    assert controller.configure()["action"] == "reconfigure"
    assert shadow.asked == []


def test_a_first_build_in_check_mode_has_no_slurm_to_ask(tmp_path, shadow):
    controller = Controller(tmp_path)
    for program in ("slurmctld", "scontrol"):
        (tmp_path / "bin" / program).unlink()
    result = controller.configure(dry_run=True, controllers=controller.controllers, conf=controller.conf)
    assert (result["action"], result["warnings"], shadow.asked) == ("restart_controller", [], [])


def test_a_first_build_needs_no_shadow_and_says_why_it_had_none(tmp_path, shadow):
    shadow.findings = NO_SHADOW
    assert "Operation not permitted" in Controller(tmp_path).build()["warnings"][0]


@pytest.mark.parametrize(
    "options",
    [
        {"nodes": {"c3": NODE}},
        {"nodes": {"g1": {**NODE, "gpus": [{"file": "/dev/nvidia0"}]}}},
        {"partitions": {"more": {"hosts": "c1", "MaxTime": 5}}},
        {"partitions": {"batch": {"MaxTime": "2-0"}}},
        {"conf": {"MaxJobCount": 20000, "SlurmctldDebug": "debug", "PriorityWeightAge": 5}},
    ],
)
def test_with_no_shadow_a_harmless_change_goes_ahead(controller, shadow, options):
    controller.configure(partitions=A_DAY)
    controller.submit(1)
    shadow.findings = NO_SHADOW
    assert controller.configure(**options)["action"] != "none"


@pytest.mark.parametrize(
    ("options", "doubt"),
    [
        ({"partitions": A_DAY}, "maxtime of partition batch"),
        ({"partitions": {"batch": {"hosts": "c1"}}}, "nodes of partition batch"),
        ({"nodes": {"c1": {"conf": {"Features": "old"}}}}, "the settings of c1"),
        ({"conf": {"MaxJobCount": 5000}}, "maxjobcount"),
        ({"conf": {"SchedulerParameters": "defer"}}, "schedulerparameters"),
        ({"cgroup_conf": {"ConstrainCores": "no"}}, "cgroup.conf"),
    ],
)
def test_with_no_shadow_any_other_change_needs_the_admins_word(controller, shadow, options, doubt):
    shadow.findings = NO_SHADOW
    message = str(refused(controller, **options, allow_stranding=True))
    assert f"({doubt}). unshare: Operation not permitted." in message
    assert controller.configure(**options, allow_unrehearsed=True)["changed"]


@pytest.mark.parametrize("findings", [NO_SHADOW, Findings(not_started="fatal: something")])
@pytest.mark.parametrize("edit", ["SchedulerType=sched/none", "not even a setting", "NodeName=c[1"])
def test_the_last_good_files_can_always_be_put_back(controller, shadow, findings, edit):
    last_good, controller.state, shadow.findings = controller.conf_file.read_text(), "failed", findings
    controller.conf_file.write_text(f"{last_good}{edit}\n")
    controller.configure()
    assert (controller.conf_file.read_text(), controller.state) == (last_good, "active")


def test_a_controller_that_is_only_down_is_started_with_no_rehearsal(controller, shadow):
    controller.state = "failed"
    controller.configure()
    assert (controller.state, shadow.asked) == ("active", [])


def test_a_controller_that_is_down_is_compared_with_the_files_that_it_last_read(controller, shadow):
    controller.state = "failed"
    controller.conf_file.write_text(f"{controller.conf_file.read_text()}PartitionName=by_hand Nodes=ALL\n")
    lost = Findings(jobs=[AffectedJob("7", "bob", "x", "ends")])
    shadow.findings = lambda before, after: lost if "by_hand" in before.conf.partitions else Findings()
    assert "job 7" in str(refused(controller))


def test_a_repair_of_a_broken_edit_is_not_blamed_for_a_job_that_was_stranded_before(controller, shadow):
    def break_it():
        controller.state = "failed"
        controller.conf_file.write_text(f"{controller.conf_file.read_text()}SchedulerType=sched/none\n")

    alone = Findings(jobs=[WAITS], judged_alone=True)
    shadow.findings = lambda before, after: alone if before.conf.get("SchedulerType") == "sched/none" else Findings()
    for change in ({}, {"partitions": A_DAY}):
        break_it()
        assert controller.configure(**change)["warnings"] == []


def test_a_repair_of_the_last_good_files_is_blamed_for_a_wait_only_if_it_changes_a_partition(controller, shadow):
    controller.state, shadow.findings = "failed", Findings(jobs=[WAITS], judged_alone=True)
    assert LINE in str(refused(controller, conf={"KillWait": 9}, partitions=A_DAY))
    assert controller.configure(conf={"KillWait": 9})["warnings"] == [LINE]
    assert controller.state == "active"


def test_the_plan_of_a_removal_passes_over_the_jobs_that_the_lifecycle_waits_for_or_names(controller, shadow):
    controller.submit(1, nodes="c2")
    controller.submit(2, ReqNodes="c2")
    awaited = [AffectedJob("1", "a", "x", "ends"), AffectedJob("2", "a", "x", "vanishes")]
    awaited.append(AffectedJob("3", "a", "x", "waits", "DependencyNeverSatisfied"))
    shadow.findings = Findings(jobs=awaited)
    planned = head_calls.plan_removal(controller.head, ["c2"], {})
    assert (planned.plan.refusal, planned.plan.rehearsed) == ("", "")
    assert list(shadow.asked[0][1].conf.nodes) == ["c1"]

    shadow.findings = Findings(jobs=[*awaited, AffectedJob("4", "a", "x", "waits", "PartitionNodeLimit")])
    planned = head_calls.plan_removal(controller.head, ["c2"], {})
    assert planned.plan.job_lines == ["job 4 (a, x): would wait for good, PartitionNodeLimit"]
    assert planned.plan.refusal
    assert "c[1-2]" in controller.conf_file.read_text()


def test_the_plan_of_a_run_has_its_pruning(controller, shadow):
    controller.submit(1, nodes="c2")
    shadow.findings = lambda before, after: Findings(jobs=[] if "c2" in after.conf.nodes else [WAITS])
    assert not plan_of_site(controller, listed_nodes="c1", partitions=A_DAY).refusal
    assert plan_of_site(controller, prune=True, listed_nodes="c1").job_lines == [LINE]


def test_a_plan_does_not_refuse_over_the_hardware_of_a_node_that_has_yet_to_show_it(controller, shadow):
    too_big = AffectedJob("7", "bob", "x", "waits", "BadConstraints")
    shadow.findings = Findings(jobs=[too_big], unusable_nodes={"c3": "too little memory"})
    plan = plan_of_site(controller, nodes={"c3": {}}, listed_nodes="c[1-3]")
    assert (plan.refusal, plan.rehearsed, plan.unusable_nodes) == ("", "", {})
    assert "job 7 can start depends on the hardware of c3" in plan.not_rehearsed[0]
    assert "job 7" in str(refused(controller, nodes={"c3": NODE}, nodes_were_probed=True))

    shadow.findings = Findings(jobs=[too_big, WAITS])
    assert LINE in plan_of_site(controller, nodes={"c3": {}}, listed_nodes="c[1-3]").refusal


def test_a_plan_leaves_out_the_change_to_a_node_that_will_fail_alone(controller):
    nodes = {"c2": {"conf": {"CPUs": 2, "Weight": 5}}}
    assert plan_of_site(controller, nodes=nodes).action == "reconfigure"
    assert plan_of_site(controller, nodes=nodes, faulty_nodes=["c2"]).action == "none"


def test_a_plan_does_not_refuse_over_a_plugin_that_the_runs_packages_may_bring(controller, shadow):
    shadow.findings = Findings(not_started="cannot find the plugin")
    plan = plan_of_site(controller, partitions=A_DAY, awaits_packages=True)
    assert (plan.refusal, plan.rehearsed) == ("", "")
    assert "cannot find the plugin" in plan.not_rehearsed[0]
