"""The order of go_back's and accept_upgrade's calls, and where they stop."""

from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Change, Outcome
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.restore_database import History
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.switched_off import GoingBack
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.way_back import WayBack
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.way_back_head import Standing
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care.way_back_host import JobsHere, Seen
from stand_ins.playbook import Play

GROUPS = {
    "slurm_controller": ["head", "head2"],
    "slurm_database": ["db"],
    "slurm_login": ["login"],
    "slurm_compute": ["c1", "c2"],
    "others": ["web"],
}
HOSTS = ["head", "head2", "db", "login", "c1", "c2"]
BROKEN = MusterError("It is broken.")
WAY = WayBack("20300101T000000Z", "24.11.5", "26.05", 2e9)
UPGRADED = Standing(WAY, "26.05.5", answers=True, replaced="r", going=GoingBack(queue_due=True))
MOVED, UNMOVED = Seen("26.05.5", WAY, moves=True), Seen("24.11.5", WAY)
LOOKS = ("way_back_head.look", "way_back_host.look", "way_back_host.check_database", "way_back_head.check")
ANSWERS = {
    **dict.fromkeys(["way_back_host.check_database", "way_back_head.close", "way_back_head.withdraw"]),
    **dict.fromkeys(["way_back_head.set_state_aside", "way_back_head.put_state_back", "restore_queue.note_database"]),
    **dict.fromkeys(["way_back_head.note_database_is_back", "way_back_head.await_nodes"]),
    **dict.fromkeys(["way_back_head.check_may_accept"]),
    **dict.fromkeys(["common.stop", "way_back_host.go_back", "way_back_host.start", "upgrade.give_up"], Outcome()),
    **dict.fromkeys(["way_back_head.start_paused", "way_back_head.finish", "way_back_host.catch_up"], Outcome()),
    **dict.fromkeys(["way_back_database.set_aside", "way_back_database.put_back"], Outcome()),
    **dict.fromkeys(["way_back_database.start", "way_back_database.put_history_back"], Outcome()),
    "waiting_jobs.set_in_copy": Outcome(),
    "way_back_head.look": UPGRADED,
    "way_back_host.look": MOVED,
    "way_back_head.check": [],
    "way_back_host.claim": JobsHere(),
    "way_back_head.commit": [],
    "restore_database.ask": History(),
    "restore_checks.jobs_here": [],
    "way_back.holds_anything": True,
    "way_back.free": Outcome([Change("delete", "what was kept")]),
}


@pytest.fixture(name="play")
def a_play(tmp_path):
    return Play(tmp_path, GROUPS, ANSWERS)


def changes_of(play):
    return [call for call in play.calls if call.partition(" ")[0] not in LOOKS]


def on(function, hosts):
    return [f"{function} on {host}" for host in hosts]


def test_the_newer_parts_are_kept_before_packages_go_back_and_no_slurmd_runs_before_the_queue_is_settled(play):
    assert changes_of(play.run("go_back")) == [
        "way_back_head.close on head",
        *on("way_back_host.claim", HOSTS),
        "way_back_head.commit on head",
        *on("common.stop", ["head2", "head"]),
        "way_back_head.set_state_aside on head",
        "way_back_database.set_aside on db",
        *on("way_back_host.go_back", HOSTS),
        "way_back_head.put_state_back on head",
        "restore_database.ask on db",
        "restore_queue.note_database on head",
        "way_back_database.put_back on db",
        "way_back_head.note_database_is_back on head",
        "way_back_database.start on db",
        *on("restore_checks.jobs_here", ["c1", "c2"]),
        "way_back_head.start_paused on head",
        *on("waiting_jobs.set_in_copy", ["head2", "db", "login"]),
        *on("way_back_host.start", HOSTS),
        "way_back_head.await_nodes on head",
        "way_back_database.put_history_back on db",
        "way_back_head.finish on head",
        *on("way_back.free", HOSTS),
    ]
    assert "Then run site.yml" in play.summary


def test_check_mode_only_looks_and_names_the_jobs_that_would_end(play):
    play.answers["way_back_head.check"] = ["8", "9_[1-4]"]
    assert changes_of(play.run("go_back", check=True, end_newer_jobs=True)) == []
    assert "end job 8, 9_[1-4]" in play.summary
    assert "install Slurm 24.11.5" in play.summary
    assert "put back the database" in play.summary


@pytest.mark.parametrize(
    ("answers", "words"),
    [
        ({"way_back_head.check": MusterError("job 8 would be lost")}, "job 8 would be lost"),
        ({"way_back_host.look on c2": BROKEN}, "this run does not reach c2"),
        ({"way_back_host.look on head2": BROKEN}, "head2 has failed"),
        ({"way_back_host.check_database": BROKEN}, "db has failed"),
        ({"way_back_host.look on c1": Seen("26.05.5")}, "c1 has a newer Slurm, and has not kept 24.11.5"),
        ({"way_back_head.look": Standing(None, "26.05.5")}, "There is no way back from Slurm 26.05.5"),
    ],
)
def test_a_way_back_that_would_lose_something_or_cannot_finish_changes_nothing(play, answers, words):
    play.answers |= answers
    assert words in play.run("go_back").refusal
    assert changes_of(play) == []


def test_a_removed_node_that_has_kept_nothing_does_not_stand_in_the_way(play):
    play.answers["way_back_host.look on c1"] = Seen("26.05.5", has_daemons=False)
    assert play.run("go_back").refusal == ""
    assert play.requests["way_back_head.await_nodes on head"].arguments["names"] == ["c2"]


def test_a_node_that_is_lost_after_the_partitions_are_closed_has_them_opened_again(play):
    play.answers["way_back_host.claim on c1"] = BROKEN
    assert "does not reach c1" in play.run("go_back").refusal
    assert play.calls[-1] == "way_back_head.withdraw on head"


def test_a_host_is_told_to_kill_only_its_own_of_the_jobs_that_end(play):
    play.answers |= {"way_back_head.commit": [8, 9], "way_back_host.claim on c1": JobsHere([7, 8], [8])}
    play.run("go_back", end_newer_jobs=True)
    endings = [play.requests[call].arguments["ending"] for call in on("way_back_host.go_back", ["c1", "c2"])]
    assert endings == [[8], []]


def test_the_state_is_not_touched_while_a_controller_may_still_run(play):
    play.answers["common.stop on head2"] = BROKEN
    assert "head2 has failed" in play.run("go_back").refusal
    assert changes_of(play)[-1] == "common.stop on head"


def test_a_busy_node_that_fails_keeps_its_jobs_its_old_packages_and_slurmctld_paused(play):
    play.answers |= {"way_back_host.claim on c1": JobsHere([7]), "way_back_host.go_back on c1": BROKEN}
    assert "slurmctld would end its jobs" in play.run("go_back").refusal
    assert play.requests["way_back_head.start_paused on head"].arguments == {"on_nodes": [7], "nodes_seen": ["c2"]}
    assert not [call for call in play.calls if call.startswith(("way_back_head.finish", "way_back.free"))]


def test_an_idle_node_that_fails_is_left_with_what_it_needs_to_follow(play):
    play.answers["way_back_host.go_back on c1"] = BROKEN
    assert "way_back_head.finish on head" in play.run("go_back").calls
    assert "way_back.free on c1" not in play.calls


def test_after_an_upgrade_that_converted_only_the_database_the_state_stays(play):
    play.answers |= {
        "way_back_head.look": replace(UPGRADED, version="24.11.5", going=GoingBack()),
        "way_back_host.look": UNMOVED,
        "way_back_host.look on db": MOVED,
    }
    assert "way_back_database.put_back on db" in play.run("go_back").calls
    assert not [call for call in play.calls if "state" in call or "restore_database" in call]


def test_an_upgrade_that_has_moved_nothing_is_given_up_and_no_daemon_stops(play):
    play.answers |= {"way_back_head.look": replace(UPGRADED, going=GoingBack()), "way_back_host.look": UNMOVED}
    assert changes_of(play.run("go_back")) == [
        *on("waiting_jobs.set_in_copy", ["head2", "db", "login"]),
        *on("way_back_host.start", HOSTS),
        "upgrade.give_up on head",
        *on("way_back.free", HOSTS),
    ]


def test_a_second_try_loads_a_database_that_is_still_due_and_does_not_ask_it_again(play):
    going = GoingBack(is_committed=True, queue_due=True, database_due=True)
    play.answers |= {
        "way_back_head.look": replace(UPGRADED, is_begun=True, going=going, database_has_answered=True),
        "way_back_host.look": UNMOVED,
    }
    assert "way_back_database.put_back on db" in play.run("go_back").calls
    assert "restore_database.ask on db" not in play.calls


def test_a_second_try_replaces_no_part_that_is_back_and_may_have_newer_jobs(play):
    play.answers["way_back_head.look"] = replace(UPGRADED, is_begun=True, going=GoingBack(is_committed=True))
    play.answers["way_back_host.look"] = UNMOVED
    assert "way_back_head.finish on head" in play.run("go_back").calls
    assert not [call for call in play.calls if "put_back" in call or "put_state_back" in call]


@pytest.fixture(name="left_out")
def a_cluster_that_went_back_without_c2(play):
    play.answers |= {"way_back_head.look": Standing(None, "24.11.5"), "way_back_host.look": Seen("24.11.5")}
    play.answers["way_back_host.look on c2"] = MOVED
    return play


def test_a_host_that_was_left_out_follows_alone(left_out):
    assert changes_of(left_out.run("go_back", limit=["c2"])) == ["way_back_host.catch_up on c2", "way_back.free on c2"]


def test_a_host_that_was_left_out_does_not_end_its_newer_job_unasked(left_out):
    left_out.answers["way_back_host.look on c2"] = replace(MOVED, running=JobsHere([8], [8]))
    assert "job 8 still runs" in left_out.run("go_back").refusal
    assert changes_of(left_out) == []


def test_a_host_that_missed_the_acceptance_does_not_go_back_alone(left_out):
    left_out.answers["way_back_head.look"] = Standing(None, "26.05.5")
    assert "There is no way back" in left_out.run("go_back").refusal


def test_acceptance_closes_the_primary_controllers_record_first(play):
    play.answers["way_back.holds_anything on login"] = False
    frees = [call for call in play.run("accept_upgrade").calls if call.startswith("way_back.free")]
    assert frees == on("way_back.free", ["head", "head2", "db", "c1", "c2"])


@pytest.mark.parametrize(
    ("answers", "options"),
    [({}, {"check": True}), ({}, {"limit": ["c1"]}), ({"way_back_head.check_may_accept": BROKEN}, {})],
    ids=["check mode", "no controller", "in use"],
)
def test_acceptance_that_is_only_tried_or_is_refused_deletes_nothing(play, answers, options):
    play.answers |= answers
    play.run("accept_upgrade", **options)
    assert not [call for call in play.calls if "free" in call or "withdraw" in call]
    assert play.refusal or "delete what was kept" in play.summary
