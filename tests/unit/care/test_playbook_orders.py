"""The order of the calls of rolling, backup and restore where the inventory has several schedulers."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.allegiance import Allegiance
from ansible_collections.muster.hpc.plugins.module_utils._engine.care import JobsHere
from ansible_collections.muster.hpc.plugins.module_utils._engine.gate import Consent, check_run
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Outcome
from ansible_collections.muster.hpc.plugins.module_utils._engine.rolling import Emptied
from ansible_collections.muster.hpc.plugins.module_utils._engine.standing import Standing
from ansible_collections.muster.hpc.plugins.module_utils._engine.visit import Applied, Look, Probed
from stand_ins.playbook import Play

NAME = "20300101T000000Z"
GROUPS = {
    **{"slurm_controller": ["head"], "slurm_compute": ["c1"], "hpcpack_compute": ["w1", "w2"]},
    **{"pbs_server": ["ph"], "pbs_compute": ["ph", "p1", "p2"], "gridengine_master": ["gh"]},
    **{"gridengine_compute": ["g1"], "pbs_login": ["p1"]},
}
LOST = Standing(allegiances={"pbs": Allegiance(lacks="has no datastore")}, unfinished=["It has not finished."])


def probed(standing):
    return lambda host, request: Probed(standing, [Look(["install"])] * len(request.arguments["shares"]))


ANSWERS = {
    **dict.fromkeys(["rolling.end", "rolling.check_health", "rota.check_health", "head.start"]),
    **dict.fromkeys(["head.begin", "head.unpack", "head.settle"], Outcome()),
    "rolling.identify": lambda host, request: request.arguments["target"],
    **{"rolling.begin": [], "rolling.settle": {}, "backup.save_state": NAME},
    "rolling.take_turns": lambda host, request: Emptied([request.arguments["hosts"][0]["name"]]),
    "head.save": lambda host, request: request.arguments["name"],
    "head.check": NAME,
    "head.jobs_here": JobsHere(["7"], ["7"]),
    "visit.probe": probed(Standing(allegiances={"pbs": Allegiance(joined=True)})),
    "visit.probe on ph": probed(LOST),
    "visit.look_again": Look(["install"]),
    "visit.apply_stage": Applied(Outcome(), Look()),
}


@pytest.fixture(name="play")
def a_play(tmp_path):
    return Play(tmp_path, GROUPS, ANSWERS)


def test_rolling_takes_each_schedulers_nodes_and_then_the_host_that_gives_its_orders(play):
    play.run("rolling", nodes="all", reboot=True)
    turns = [call.rpartition(" ")[2] for call in play.calls if call.startswith("the admin's")]
    assert turns == ["c1", "head", "p2", "p1", "ph", "g1", "gh", "w2", "w1"]
    assert sorted(play.results["rolled_hosts"]) == sorted(turns)


def test_rolling_begins_no_other_scheduler_after_a_failure(play):
    play.failing_tasks = {"p1"}
    assert "p1 failed" in play.run("rolling", nodes="p1,g1", reboot=True).refusal
    assert "rolling.take_turns on gh" not in play.calls


def test_rolling_refuses_a_host_that_runs_jobs_for_two_schedulers(tmp_path):
    play = Play(tmp_path, {**GROUPS, "gridengine_compute": ["p1"]}, ANSWERS).run("rolling", nodes="p1", reboot=True)
    assert ("p1 runs jobs for PBS and Grid Engine" in play.refusal, play.calls) == (True, [])


def test_one_backup_has_every_scheduler_under_one_name(play):
    play.run("backup", pbs_backup_folder="/srv/saved")
    assert play.calls == ["backup.save_state on head", "head.save on ph", "head.save on gh"]
    assert (play.results, f"/srv/saved/{NAME}: PBS" in play.summary) == ({"backup": NAME}, True)


def test_a_backup_that_lacks_a_scheduler_is_not_handed_on(play):
    play.answers["head.save on gh"] = MusterError("It is broken.")
    assert play.run("backup").results == {}


@pytest.mark.parametrize("variables", [{}, {"scheduler": "hpcpack"}])
def test_restore_must_be_told_which_of_several_schedulers(play, variables):
    assert "the one to restore: slurm, pbs, gridengine" in play.run("restore", **variables).refusal
    assert not play.calls


def test_the_nodes_are_asked_again_once_the_restored_scheduler_runs_and_one_that_is_lost_is_not_empty(play):
    play.answers["head.jobs_here on p2"] = MusterError("It is down.")
    play.run("restore", scheduler="pbs")
    assert play.calls[play.calls.index("head.begin on ph") - 1 :] == [
        *("visit.apply_stage on ph", "head.begin on ph", "head.unpack on ph", "head.start on ph"),
        *("head.jobs_here on ph", "head.jobs_here on p1", "head.settle on ph"),
    ]
    assert play.requests["head.check on ph"].arguments["nodes"]["unseen"] == ["p2"]
    assert sorted(play.requests["head.settle on ph"].arguments["on_nodes"]) == ["p1", "ph"]


def test_a_preview_of_a_restore_only_looks(play):
    assert f"restore from {NAME}" in play.run("restore", check=True, scheduler="pbs").summary
    assert play.calls[-1] == "head.check on ph"


def test_a_head_of_another_cluster_is_not_restored(play):
    play.answers["visit.probe on ph"] = probed(Standing(allegiances={"pbs": Allegiance(other="the PBS server x")}))
    assert "ph belongs to the PBS server x" in play.run("restore", scheduler="pbs").refusal
    assert "head.begin on ph" not in play.calls


def test_site_yml_is_refused_while_a_restore_is_unfinished():
    with pytest.raises(MusterError, match="ph: It has not finished"):
        check_run({"ph": LOST}, {}, Consent())


@pytest.mark.parametrize(("facts", "goes_on"), [({"cpus": 2}, True), (None, False)])
def test_a_lost_cell_stops_no_restore_and_a_head_that_cannot_be_installed_does(play, facts, goes_on):
    look = Look(fault="It has a fault.", facts=facts)
    play.answers |= {"visit.look_again": look, "visit.apply_stage": Applied(Outcome(), look, look.fault)}
    assert ("head.begin on gh" in play.run("restore", scheduler="gridengine").calls) == goes_on


def test_a_master_that_runs_no_jobs_counts_as_reached(play):
    play.run("restore", scheduler="gridengine")
    assert sorted(play.requests["head.check on gh"].arguments["nodes"]["asked"]) == ["g1", "gh"]
