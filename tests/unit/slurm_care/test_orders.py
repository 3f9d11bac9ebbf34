"""The order of each day-two job's calls, and where it stops."""

from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine import rolling
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Change, Outcome
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.caller import UnreachableError
from ansible_collections.muster.hpc.plugins.module_utils._engine.schedulers import NodeResult, NodeState
from ansible_collections.muster.hpc.plugins.module_utils._engine.visit import Applied, Look
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import head_calls
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import (
    job_table,
    restore_checks,
    restore_database,
    restore_state,
    takeover,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.live import Live
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.preview import Preview
from stand_ins.playbook import Play

NAME, BROKEN = "20300101T000000Z", MusterError("It is broken.")
GROUPS = {
    "slurm_controller": ["head", "head2"],
    "slurm_database": ["db"],
    "slurm_login": ["login"],
    "slurm_compute": ["c1", "c2"],
    "others": ["web"],
}
LIVE = Live(slurm_conf_digest="d", key_digests={"munge": "m", "jwt": "j"})
LOST_QUEUE = restore_checks.ChosenBackup(NAME, False, f"{NAME}-replaced", has_state=True, queue_due=True, running=[7])


def nodes_obey(host, request):
    order = request.arguments["order"]
    states = dict.fromkeys(order["names"], NodeState(order["wanted"]["state"], "", []))
    return NodeResult(states, [], {}, [], {})


def empties_at_once(host, request):
    return rolling.Emptied([each["name"] for each in request.arguments["hosts"]][: request.arguments["most"]])


ANSWERS = {
    **dict.fromkeys(["backup.save_database", "restore_state.begin", "restore_database.load"]),
    **dict.fromkeys(["restore_queue.note_database", "restore_database.put_history_back", "rolling.end"]),
    **dict.fromkeys(["waiting_jobs.check", "rolling.check_health"]),
    **dict.fromkeys(["common.stop", "restore_queue.settle", "rotation.replace_keys"], Outcome()),
    **dict.fromkeys(["common.start", "head_calls.run_slurmdbd"], Outcome()),
    "waiting_jobs.await_earlier_sruns": [],
    **dict.fromkeys(["waiting_jobs.set_in_copy", "waiting_jobs.set_timeouts"], Outcome()),
    "backup.save_state": NAME,
    "head_calls.look": head_calls.Looked(LIVE, Preview()),
    **dict.fromkeys(["head_calls.plan", "head_calls.plan_removal"], head_calls.Planned()),
    "head_calls.make_keys": False,
    "head_calls.reveal_keys": {"munge": "secret"},
    "head_calls.run_slurmctld": head_calls.Configured(Outcome(), {}, LIVE),
    "visit.look_again": Look(),
    "visit.apply_stage": Applied(Outcome(), Look()),
    "schedulers.change_nodes": nodes_obey,
    "restore_checks.check_state": LOST_QUEUE,
    "restore_checks.look_at_host": restore_checks.HostBefore([], {}),
    "restore_checks.check_database": restore_checks.DatabaseCheck(due=False),
    "restore_checks.jobs_here": [7],
    "restore_state.restore_state": restore_state.Restored([], job_table.SavedQueue("c", 0, 9)),
    "restore_state.restore_home": restore_state.Restored([]),
    "restore_database.ask": lambda host, request: restore_database.History(is_set_aside=request.arguments["stays"]),
    "rotation.check": ["c1", "c2"],
    "rolling.identify": lambda host, request: request.arguments["target"],
    "rolling.begin": [],
    "rolling.take_turns": empties_at_once,
    "rolling.settle": {},
}


@pytest.fixture(name="play")
def a_play(tmp_path):
    return Play(tmp_path, GROUPS, ANSWERS)


def calls_of(play, *starts):
    return [call for call in play.calls if call.startswith(starts)]


def restoring_calls(play):
    """Those that change something, or that must come between two that do."""
    return calls_of(play, "restore_state", "restore_database", "restore_queue", "common", "head_calls.run")


def test_a_backup_has_one_name_on_both_hosts_and_hands_it_on(play):
    play.run("backup")
    assert play.calls == ["backup.save_state on head", "backup.save_database on db"]
    assert play.requests["backup.save_database on db"].arguments["name"] == play.results["backup"] == NAME
    assert f"/var/backups/muster/{NAME}" in play.summary


def test_no_backup_is_begun_without_the_database_host(play):
    assert "A backup needs the database host" in play.run("backup", limit=["head"]).refusal
    assert (play.calls, play.results) == ([], {})


def test_half_a_backup_is_not_handed_on(play):
    play.answers["backup.save_database"] = BROKEN
    assert play.run("backup").results == {}


@pytest.mark.parametrize(
    ("job", "variables", "looks"),
    [
        ("backup", {}, ()),
        ("restore", {}, ("restore_checks",)),
        (
            "rotate_keys",
            {},
            ("head_calls.look", "head_calls.plan", "visit.look_again", "rotation.check", "waiting_jobs.check"),
        ),
        ("rolling", {"nodes": "c1", "reboot": True}, ("rolling.identify", "rolling.begin")),
    ],
)
def test_check_mode_only_looks_and_says_what_a_run_would_change(play, job, variables, looks):
    play.run(job, check=True, **variables)
    assert play.calls == calls_of(play, *looks)
    assert "A run would make these changes" in play.summary


def test_a_lost_queue_is_settled_against_the_database_that_stays_before_slurmctld_runs(play):
    play.run("restore")
    assert restoring_calls(play) == [
        "restore_state.begin on head",
        "common.stop on head2",
        "restore_state.restore_state on head",
        "head_calls.run_slurmdbd on db",
        "restore_database.ask on db",
        "restore_queue.note_database on head",
        "restore_queue.settle on head",
        "restore_database.put_history_back on db",
        "head_calls.run_slurmdbd on db",
        "head_calls.run_slurmctld on head",
    ]
    settled = play.requests["restore_queue.settle on head"].arguments
    assert settled == {"on_nodes": [7], "nodes_seen": ["c1", "c2"], "keeps_history": True}
    assert not [call for call in play.calls if call.endswith("on web")]


def test_a_database_is_asked_and_its_answer_noted_before_it_is_replaced(play):
    play.answers["restore_checks.check_database"] = restore_checks.DatabaseCheck(due=True)
    assert restoring_calls(play.run("restore"))[3:8] == [
        "restore_database.ask on db",
        "restore_queue.note_database on head",
        "restore_database.load on db",
        "head_calls.run_slurmdbd on db",
        "restore_queue.settle on head",
    ]


def test_a_head_that_lacks_only_a_key_gets_it_from_another_host_and_stops_no_controller(play):
    lacks_key = replace(LOST_QUEUE, queue_due=False, home_due=True, lacking_keys=["munge"])
    play.answers |= {
        "restore_checks.check_state": lacks_key,
        "restore_checks.look_at_host on c2": restore_checks.HostBefore([], {"munge": "m"}),
        "restore_keys.reveal on c2": {"munge": "the key in use"},
    }
    play.run("restore")
    assert calls_of(play, "restore_state", "restore_queue", "common") == ["restore_state.restore_home on head"]
    assert play.requests["restore_state.restore_home on head"].secrets == {"munge": "the key in use"}
    assert not [path for path in play.folder.iterdir() if "the key in use" in path.read_text()]


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"restore_checks.check_state": replace(LOST_QUEUE, queue_due=False)}, "so site.yml repairs it"),
        ({"restore_checks.look_at_host on c1": restore_checks.HostBefore([7, 8], {})}, "job 8 started after"),
        ({"restore_checks.look_at_host on c1": BROKEN}, "this run does not reach c1"),
        ({"restore_checks.check_database": BROKEN}, "db has failed"),
    ],
)
def test_a_restore_that_would_lose_something_changes_nothing(play, answers, words):
    play.answers |= answers
    assert words in play.run("restore").refusal
    assert play.calls == calls_of(play, "restore_checks")


def test_the_state_is_not_replaced_under_a_backup_controller_that_may_still_run(play):
    play.answers["common.stop on head2"] = BROKEN
    assert "head2 has failed" in play.run("restore").refusal
    assert "head2: It is broken." in play.summary
    assert "restore_state.restore_state on head" not in play.calls


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"restore_database.ask": BROKEN}, "slurmctld is not started without its database"),
        (
            {
                "restore_state.restore_state": replace(ANSWERS["restore_state.restore_state"], new_keys=["munge"]),
                "restore_checks.look_at_host on c1": restore_checks.HostBefore([7], {}),
                "visit.apply_stage on c1": BROKEN,
            },
            "It has jobs and lacks the new munge key",
        ),
    ],
)
def test_a_restored_slurmctld_stays_stopped_while_it_would_lose_jobs(play, answers, words):
    play.answers |= answers
    assert words in play.run("restore").refusal
    assert not calls_of(play, "restore_queue.settle", "head_calls.run_slurmctld")


def test_slurmctld_is_stopped_from_before_the_new_munge_key_until_every_host_has_been_visited(play):
    play.run("rotate_keys")
    stop, start = play.calls.index("common.stop on head2"), play.calls.index("head_calls.run_slurmctld on head")
    assert play.calls[stop + 1 : stop + 3] == ["common.stop on head", "rotation.replace_keys on head"]
    assert "visit.apply_stage on c2" in play.calls[stop + 3 : start]
    assert play.requests["common.stop on head"].arguments["busy"] == ["c1", "c2"]


@pytest.mark.parametrize("keys", ["munge", "jwt"])
def test_srun_waits_from_before_a_rotation_stops_slurmctld_until_it_answers_again(play, keys):
    play.run("rotate_keys", rotate=keys)
    assert calls_of(play, "waiting_jobs.set", "common", "head_calls.run_slurmctld") == [
        *(f"waiting_jobs.set_in_copy on {host}" for host in ("head2", "db", "login")),
        *("waiting_jobs.set_timeouts on head", "common.stop on head2", "common.stop on head", "common.start on head"),
        *(f"waiting_jobs.set_in_copy on {host}" for host in ("head2", "db", "login")),
        "head_calls.run_slurmctld on head",
    ]
    assert play.requests["waiting_jobs.set_timeouts on head"].arguments == {"keys": ["MessageTimeout"]}


def test_a_new_jwt_key_stops_no_controller_until_every_host_has_it(play):
    play.run("rotate_keys", rotate="jwt")
    stop, start = play.calls.index("common.stop on head2"), play.calls.index("common.start on head")
    assert play.calls[stop + 1 : start] == ["common.stop on head"]
    assert "rotation.replace_keys on head" in play.calls[:stop]


def test_slurmctld_stays_stopped_if_a_busy_node_misses_the_new_key(play):
    play.answers["visit.apply_stage on c2"] = BROKEN
    assert "c2 did not get the new munge key" in play.run("rotate_keys").refusal
    assert not calls_of(play, "head_calls.run_slurmctld")


def test_no_key_is_replaced_under_a_controller_that_did_not_stop(play):
    play.answers["common.stop on head2"] = BROKEN
    assert "No key is changed" in play.run("rotate_keys").refusal
    assert not calls_of(play, "rotation.replace")


def test_rolling_takes_the_nodes_together_and_then_each_other_host_alone(play):
    play.run("rolling", nodes="all", reboot=True, max_out=2)
    turns = [call.rpartition(" ")[2] for call in calls_of(play, "the admin's")]
    assert turns == ["c1", "c2", "login", "db", "head2", "head"]
    assert len(calls_of(play, "rolling.settle")) == 5
    assert play.requests["rolling.end on head"].arguments["complete"]
    assert sorted(play.results["rolled_hosts"]) == sorted(turns)


def test_rolling_begins_no_turn_after_max_failures_and_leaves_out_what_is_done(play):
    play.failing_tasks, play.answers["rolling.begin"] = {"c2"}, ["c1"]
    play.run("rolling", nodes="c1,c2,login", reboot=True)
    assert "c2 failed, which reaches max_failures. login had no turn" in play.refusal
    assert play.requests["rolling.settle on head"].arguments["failed"] == ["c2"]
    assert not play.requests["rolling.end on head"].arguments["complete"]
    assert play.results == {"rolled_hosts": ["c1"]}


def test_rolling_gives_up_after_wait_timeout(play):
    play.answers["rolling.take_turns"] = rolling.Emptied([], "job 7 on c1")
    assert "it waited wait_timeout for job 7" in play.run("rolling", nodes="c1", reboot=True, wait_timeout=5).refusal
    assert play.calls[-1] == "rolling.end on head"


def test_an_image_needs_no_controller_and_a_refused_host_stops_no_other(tmp_path):
    done = Outcome([Change("install", "slurmd")])
    answers = {"image.install": done, "image.finish": done, "image.install on c1": BROKEN}
    play = Play(tmp_path, {"slurm_compute": ["c1", "c2"], "others": ["web"]}, answers).run("image")
    assert play.calls == ["image.install on c1", "image.install on c2", "image.finish on c2"]
    assert "is in none of slurm_controller" in play.failed["web"]


@pytest.mark.parametrize(("fault", "written"), [(None, True), (BROKEN, False)])
def test_adopt_writes_the_inventory_only_once_the_cluster_has_its_record(tmp_path, fault, written):
    found = takeover.Found({"slurm.conf": "ClusterName=c\nSlurmctldHost=head\n"}, [])
    head = takeover.HostSurvey("head", ["slurmctld", "slurmdbd"], munge_key="k", dbd_conf={}, controller=found)
    answers = {"takeover.survey": replace(head, conf_dir="/etc/slurm"), "takeover.keep_password": None}
    play = Play(tmp_path, {"old": ["head"]}, {**answers, "takeover.seed": fault})
    play.run("adopt", adopt_to=str(tmp_path / "new"))
    assert play.calls[1:] == ["takeover.keep_password on head", "takeover.seed on head"]
    assert (tmp_path / "new/hosts.yml").exists() == written


def test_every_scheduler_stops_giving_out_jobs_before_any_is_waited_for(tmp_path):
    orders = []

    def obey(host, request):
        orders.append((host, request.arguments["order"]["wanted"]["state"], request.arguments["order"]["wait"]))
        return BROKEN if host == "head" else nodes_obey(host, request)

    answers = {"schedulers.change_nodes": obey, "head_calls.look": BROKEN, "head_calls.plan_removal": BROKEN}
    play = Play(tmp_path, {**GROUPS, "pbs_server": ["ph"], "pbs_compute": ["p1"]}, answers)
    play.run("remove", nodes="c1,p1")
    assert orders == [
        ("head", "drained", None),
        ("ph", "drained", None),
        ("head", "absent", 600),
        ("ph", "absent", 600),
    ]
    assert play.refusal == "It is broken."
    assert play.results == {"node_states": {"p1": {"state": "absent", "reason": "", "jobs": []}}}


def test_hpc_packs_agents_are_revived_and_its_head_is_called_from_another_node(tmp_path):
    answers = {**ANSWERS, "agent.revive": True, "agent.revive on w2": UnreachableError("w2", "down")}
    play = Play(tmp_path, {"hpcpack_compute": ["w1", "w2", "w3"]}, answers).run("resume", nodes="w[1-2]")
    assert play.calls == ["agent.revive on w1", "agent.revive on w2", "schedulers.change_nodes on w3"]
    assert (play.refusal, play.failed) == ("", {})
