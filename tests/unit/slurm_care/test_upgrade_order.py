"""The order of an upgrade's calls, and where it stops."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Outcome
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.caller import UnreachableError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import (
    common,
    upgrade,
    upgrade_trial_host,
    way_back,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.package_moves import Move
from stand_ins.playbook import Play

NAME, BROKEN, LOOP = "20300101T000000Z", MusterError("It is broken."), "job 7 may start another step there"
GROUPS = {
    "slurm_controller": ["head", "head2"],
    "slurm_database": ["db"],
    "slurm_login": ["login"],
    "slurm_compute": ["c1", "c2"],
    "others": ["web"],
}
OLD, NEW = {"slurm": "24.11.5-1"}, {"slurm": "25.05.1-1"}
THERE = upgrade.Packages(Move("25.05.1", "25.05.1", NEW, NEW), due=False)
ANSWERS = {
    **dict.fromkeys(["backup.save_database", "upgrade.download", "upgrade.note_beginning", "waiting_jobs.check"]),
    **dict.fromkeys(["common.stop", "upgrade.install", "upgrade.start", "upgrade.end", "way_back.keep"], Outcome()),
    "waiting_jobs.await_earlier_sruns": [],
    **dict.fromkeys(["waiting_jobs.set_in_copy", "waiting_jobs.set_timeouts"], Outcome()),
    **dict.fromkeys(["upgrade.obstacle", "upgrade.reserve"], ""),
    "backup.save_state": NAME,
    "upgrade.survey": upgrade.Packages(Move("24.11.5", "25.05.1", OLD, NEW, moves=True), due=True),
    "upgrade.begin": upgrade.Begun("", ["head", "head2"], "24.11.5"),
    "upgrade.convert": True,
    "upgrade.move_host": upgrade.Moved(),
    "upgrade.release": common.Resumed([], {}),
    "upgrade_trial_host.try_new": upgrade_trial_host.Findings(),
    "way_back.find": way_back.Found(None, False, False, "24.11.5"),
    "way_back.keep_last_state": None,
}
STOPPING = ("common.stop", "upgrade.install", "upgrade.move_host")


@pytest.fixture(name="play")
def a_play(tmp_path):
    return Play(tmp_path, GROUPS, ANSWERS)


def run(play, **options):
    return play.run("upgrade", upgrade_to="25.05", **options)


def calls_of(play, *starts):
    return [call for call in play.calls if call.startswith(starts)]


def test_an_upgrade_backs_up_and_takes_the_database_the_controllers_one_node_and_the_rest(play):
    run(play)
    assert calls_of(play, *STOPPING, "backup", "upgrade.convert", "upgrade.start", "upgrade.end") == [
        *("backup.save_state on head", "backup.save_database on db", "upgrade.install on db", "upgrade.convert on db"),
        *("common.stop on head2", "common.stop on head", "upgrade.install on head", "upgrade.install on head2"),
        *("upgrade.start on head", "upgrade.start on head2", "upgrade.start on db"),
        *("upgrade.move_host on c1", "upgrade.move_host on login", "upgrade.move_host on c2", "upgrade.end on head"),
    ]
    assert sorted(play.results["upgraded_hosts"]) == ["c1", "c2", "db", "head", "head2", "login"]


def test_each_timeout_is_raised_for_as_long_as_its_daemon_is_away(play):
    raised, seen = [], {}

    def set_timeouts(host, request):
        raised[:] = request.arguments["keys"]
        return Outcome()

    def look(host, request):
        seen[request.function.rpartition(":")[2]] = list(raised)
        return ANSWERS[request.function.rpartition(".")[2].replace(":", ".")]

    play.answers["waiting_jobs.set_timeouts"] = set_timeouts
    play.answers |= dict.fromkeys(["backup.save_state", "common.stop", "upgrade.start", "upgrade.move_host"], look)
    run(play)
    both = ["SlurmdTimeout", "MessageTimeout"]
    assert (seen, raised) == ({"save_state": [], "stop": both, "start": both, "move_host": ["SlurmdTimeout"]}, [])


def test_check_mode_only_looks_and_names_the_hosts_that_would_be_left(play):
    play.answers["upgrade.obstacle on c2"] = LOOP
    run(play, check=True)
    looks = ("upgrade.survey", "upgrade.begin", "upgrade.obstacle", "upgrade_trial", "way_back.find")
    assert play.calls == calls_of(play, *looks, "waiting_jobs.check")
    assert "A run would make these changes" in play.summary
    assert f"c2 is left for later on Slurm 24.11.5, since {LOOP}" in play.summary


@pytest.mark.parametrize("node", ["c1", "c2"])
def test_a_node_whose_job_would_fail_is_named_and_stops_no_other(play, node):
    play.answers[f"upgrade.move_host on {node}"] = upgrade.Moved(obstacle=LOOP)
    run(play)
    assert (play.refusal, play.failed, play.results["hosts_left_for_later"]) == ("", {}, [node])
    assert node not in play.results["upgraded_hosts"]
    assert len(play.results["upgraded_hosts"]) == 5
    assert f"{node} is left for later" in play.summary


def test_a_job_that_a_heads_install_would_fail_is_refused_before_any_change(play):
    play.answers["upgrade.obstacle on head2"] = LOOP
    assert f"head2: {LOOP}" in run(play).refusal
    assert not calls_of(play, *STOPPING, "upgrade.download", "waiting_jobs.set")


def test_such_a_job_that_starts_during_the_backup_is_refused_too_and_no_head_stays_drained(tmp_path):
    play = Play(tmp_path, {**GROUPS, "slurm_compute": ["c1", "head"]}, {**ANSWERS, "upgrade.reserve on head2": LOOP})
    assert LOOP in run(play).refusal
    assert play.requests["upgrade.release on head"].arguments == {"nodes": ["head"]}
    assert not calls_of(play, *STOPPING, "waiting_jobs.set")


def test_the_controllers_stop_first_where_one_is_the_database_host(tmp_path):
    play = run(Play(tmp_path, {**GROUPS, "slurm_database": ["head"]}, ANSWERS))
    assert calls_of(play, *STOPPING)[:3] == ["common.stop on head2", "common.stop on head", "upgrade.install on head"]
    assert play.calls.count("upgrade.install on head") == 1


def test_a_second_try_does_not_back_up_a_database_that_may_be_half_converted(play):
    play.answers["upgrade.begin"] = upgrade.Begun(NAME, ["head", "head2"], "24.11.5")
    play.answers["upgrade.survey on db"] = upgrade.Packages(THERE.move, due=True)
    assert not calls_of(run(play), "backup")
    assert "upgrade.convert on db" in play.calls
    assert play.requests["upgrade.note_beginning on head"].arguments["backup"] == NAME


def test_a_second_try_backs_up_anew_if_the_first_moved_nothing(play):
    play.answers["upgrade.begin"] = upgrade.Begun("20200101T000000Z", ["head", "head2"], "24.11.5")
    assert run(play).requests["upgrade.note_beginning on head"].arguments["backup"] == NAME


def test_a_stopped_slurmctld_is_asked_about_no_job(play):
    play.answers["upgrade.begin"] = upgrade.Begun(NAME, ["head", "head2"], "24.11.5", runs=False)
    assert not calls_of(run(play), "upgrade.obstacle", "upgrade.reserve", "backup")
    assert "upgrade.end on head" in play.calls


def test_a_run_that_finds_all_hosts_moved_puts_back_what_a_killed_one_left(play):
    play.answers |= {"upgrade.survey": THERE, "upgrade.begin": upgrade.Begun(NAME, ["head", "head2"], "25.05.1")}
    assert calls_of(run(play), *STOPPING, "upgrade.release", "waiting_jobs.set_timeouts", "upgrade.end") == [
        *("upgrade.release on head", "waiting_jobs.set_timeouts on head", "upgrade.end on head")
    ]
    assert play.requests["waiting_jobs.set_timeouts on head"].arguments == {"keys": []}


def test_a_conversion_is_awaited_through_a_lost_connection(play):
    answers = iter([False, UnreachableError("db", "reset"), True])
    play.answers["upgrade.convert"] = lambda host, request: next(answers)
    assert not run(play).refusal
    assert play.said[-1] == "db cannot be reached, and is tried again: reset"


def test_an_install_is_awaited_through_a_lost_connection_and_a_host_that_is_gone_fails_alone(play):
    answers = iter([UnreachableError("login", "reset"), upgrade.Moved()])
    play.answers["upgrade.move_host on login"] = lambda host, request: next(answers)
    play.answers["upgrade.move_host on c2"] = UnreachableError("c2", "no route")
    assert (run(play).refusal, list(play.failed)) == ("", ["c2"])
    assert "login" in play.results["upgraded_hosts"]


@pytest.mark.parametrize(
    ("failing", "spared"),
    [
        ("upgrade.download on head2", "common.stop on head"),
        ("upgrade.convert on db", "common.stop on head"),
        ("common.stop on head2", "upgrade.install on head"),
        ("upgrade.install on head2", "upgrade.start on head"),
        ("upgrade.move_host on c1", "upgrade.move_host on c2"),
    ],
)
def test_an_upgrade_stops_at_a_host_that_the_later_ones_depend_on(play, failing, spared):
    play.answers[failing] = BROKEN
    assert "run upgrade again" in run(play).refusal
    assert spared not in play.calls
    assert "upgrade.end on head" not in play.calls


# The way back that an upgrade keeps.
EARLIER = way_back.WayBack("20290101T000000Z", "24.05.1", "25.05", 1_800_086_400)


def kept_on(play, host):
    return play.requests[f"way_back.keep on {host}"].arguments


def test_every_host_keeps_its_part_before_anything_stops_and_the_summary_says_until_when(play):
    run(play, way_back_days=2)
    assert [call.partition(" ")[0] for call in calls_of(play, "way_back.keep", *STOPPING)][:11] == [
        *["way_back.keep"] * 6,
        *("upgrade.install", "common.stop", "common.stop", "way_back.keep_last_state", "upgrade.install"),
    ]
    assert [kept_on(play, host)["parts"] for host in ("head", "db", "c1")] == [["state"], ["database"], []]
    assert kept_on(play, "c1")["way"]["backup"] == NAME
    assert "go_back returns to Slurm 24.11.5 until 2027-01-17 08:00 UTC" in play.summary


def test_an_upgrade_whose_old_packages_cannot_be_had_is_refused_before_anything_stops(play):
    play.answers["way_back.keep on c2"] = MusterError("No repository offers slurm 24.11.5-1.")
    refusal = run(play).refusal
    assert "there would be no way back. c2: No repository offers slurm 24.11.5-1." in refusal
    assert "way_back_days: 0" in refusal
    assert calls_of(play, *STOPPING, "waiting_jobs.set") == []


def test_with_no_days_nothing_is_kept_and_what_a_refused_try_kept_is_deleted(play):
    play.answers["way_back.find"] = way_back.Found(EARLIER, is_open=True, has_moved=False, version="24.11.5")
    play.answers["way_back.free"] = Outcome()
    run(play, way_back_days=0)
    assert (calls_of(play, "way_back.keep"), len(calls_of(play, "way_back.free"))) == ([], 6)
    assert "go_back" not in play.summary


@pytest.mark.parametrize("days", [-1, 100_000])
def test_a_number_of_days_that_makes_no_sense_is_refused(play, days):
    assert f"is {days}. Give 0 to" in run(play, way_back_days=days).refusal


def test_a_node_that_was_left_for_later_joins_the_way_back_that_is_open(play):
    play.answers |= {f"upgrade.survey on {host}": THERE for host in ("head", "head2", "db", "login", "c1")}
    play.answers["upgrade.begin"] = upgrade.Begun("", ["head", "head2"], "25.05.1")
    play.answers["way_back.find"] = way_back.Found(EARLIER, is_open=True, has_moved=True, version="25.05.1")
    assert calls_of(run(play), "way_back.keep") == ["way_back.keep on c2"]
    assert (kept_on(play, "c2")["way"]["backup"], kept_on(play, "c2")["way"]["until"]) == (
        EARLIER.backup,
        EARLIER.until,
    )


@pytest.mark.parametrize("is_open", [True, False])
def test_an_upgrade_to_yet_another_release_waits_until_the_last_way_back_is_closed(play, is_open):
    last = way_back.WayBack(EARLIER.backup, "24.05.1", "24.11", EARLIER.until)
    play.answers["way_back.find"] = way_back.Found(last, is_open, has_moved=True, version="24.11.5")
    assert ("Run the playbook accept_upgrade first" in run(play).refusal) == is_open
    assert is_open or kept_on(play, "head")["way"]["backup"] == NAME


def test_a_last_state_that_cannot_be_kept_does_not_leave_the_cluster_without_a_controller(play):
    play.answers["way_back.keep_last_state"] = MusterError("The disk is full.")
    assert "upgrade.start on head" in run(play).calls


def test_the_hosts_outside_the_limit_are_named(play):
    assert "Run upgrade for c2 too" in run(play, limit=["head", "head2", "db", "login", "c1"]).summary


def test_an_srun_that_goes_on_waiting_for_its_step_is_refused_and_the_timeouts_are_put_back(play):
    play.answers["waiting_jobs.await_earlier_sruns"] = ["7"]
    assert "job 7 has an srun that waits for its step" in run(play).refusal
    assert calls_of(play, *STOPPING) == []
    assert play.requests["waiting_jobs.set_timeouts on head"].arguments == {"keys": []}
