"""The last words of a run."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.outcome import Change, Diff, Outcome, changed_settings
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.summary import change_lines, summary
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of
from stand_ins.play import Link, Play

RESTART, WRITE = Change("restart", "slurmd"), Change("write", "/etc/motd")
CONF = "MaxJobCount=10000\nKillWait=30\nPartitionName=debug Nodes=ALL MaxTime=1:00:00\nPartitionName=long Nodes=ALL\n"


@pytest.fixture(name="run")
def run_on_three_hosts(tmp_path):
    play = Play(tmp_path / "store", inventory_of({"hosts": ["c1", "c2", "c3"]}, in_run=["c1", "c2"]), Link())
    play.store.put(play.in_play, "began")
    return play.job().run


def test_each_change_is_named_once_under_all_its_hosts_and_the_widest_comes_first():
    changes = {"c1": [WRITE, RESTART, RESTART], "c2": [RESTART], "c3": [RESTART]}
    assert list(change_lines(changes)) == ["  c[1-3]", "    restart slurmd", "  c1", "    write /etc/motd"]


def test_a_thousand_hosts_with_the_same_changes_take_one_entry():
    changes = {f"c{number:04}": [RESTART, Change("restart", "munge")] for number in range(1000)}
    assert list(change_lines(changes)) == ["  c[0000-0999]", "    restart slurmd, munge"]


def test_a_long_list_of_subjects_is_cut_and_counted():
    lines = list(change_lines({"c1": [Change("add the user", f"u{number}") for number in range(25)]}))
    assert lines[1].endswith("u18, u19 and 5 more")


def test_hosts_that_all_differ_are_cut_and_still_named():
    lines = list(change_lines({f"c{number}": [Change("write", f"/{number}")] for number in range(100)}))
    assert (len(lines), lines[-1]) == (81, "  c[40-99] had further changes, which --diff shows.")


def test_a_change_on_a_head_outside_the_limit_is_named(run):
    run.record("c3", Outcome([RESTART]))
    assert summary(run, "site", False) == ["Changes made:", "  c3", "    restart slurmd", "Nothing is left to do."]


def test_check_mode_says_to_run_it_again_only_if_a_change_is_due(run):
    run.inventory.check_mode = True
    assert summary(run, "site", False) == ["No change is due.", "Nothing is left to do."]
    run.record("c1", Outcome([RESTART]))
    assert summary(run, "site", False)[-2:] == ["Next:", "  Run it again without --check."]


def test_a_stopped_check_does_not_claim_that_nothing_is_due_and_gives_no_other_advice(run):
    run.inventory.check_mode = True
    run.advise("Try the new cluster.")
    again = "  The run stopped at the error above. Correct that, and run drain.yml again."
    assert summary(run, "drain", True) == ["Nothing was changed.", "Next:", again]


def test_the_hosts_that_failed_and_those_that_were_lost_are_named_together(run):
    run.fail({"c1": "It has no disk."})
    run.in_play = ["c1"]
    assert summary(run, "site", False)[-1].startswith("  c[1-2] failed or could not be reached")


def test_advice_names_the_hosts_that_gave_it_and_are_still_in_the_run(run):
    for host in ("c1", "c2", "c2"):
        run.advise("Reboot {hosts}.", host)
    assert summary(run, "site", False)[1:] == ["Next:", "  Reboot c[1-2]."]
    run.fail({"c1": "It has no disk."})
    assert summary(run, "site", False)[-1] == "  Reboot c2."


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("10000", "20000", ["MaxJobCount"]),
        ("1:00:00", "2:00:00", ["MaxTime of partition debug"]),
        ("long Nodes=ALL", "long Nodes=ALL MaxTime=5", ["MaxTime of partition long"]),
        ("KillWait=30\n", "", ["KillWait"]),
        ("PartitionName=long Nodes=ALL\n", "", ["partition long"]),
        ("KillWait=30\n", "KillWait=30\nNodeName=c1 CPUs=4\n", ["node c1"]),
        ("KillWait=30\n", "# Waits=long\nKillWait=30\n", []),
    ],
)
def test_an_edit_is_named_by_its_settings(old, new, names):
    assert changed_settings(CONF, CONF.replace(old, new)) == names


def test_a_json_file_is_named_by_its_members():
    assert changed_settings('{\n "port": 1,\n "url": "a"\n}', '{\n "port": 1,\n "url": "b",\n "z": 2\n}') == [
        "url",
        "z",
    ]


def test_a_files_change_names_its_settings_where_it_has_any():
    assert Diff("slurm.conf", CONF, CONF.replace("10000", "1")).change == Change("edit", "slurm.conf (MaxJobCount)")
    assert Diff("slurm.conf", "", CONF).change == Change("write", "slurm.conf")
    assert Diff("motd", "Hello\n", "Welcome\n").change == Change("write", "motd")


SETTINGS = st.dictionaries(st.sampled_from(["MaxJobCount", "KillWait", "StoragePass"]), st.text("xyz1:=,/", min_size=1))


@given(SETTINGS, SETTINGS, st.sampled_from(["{}={}\n", '{}="a b={}"\n', ' "{}": "{}",\n']))
def test_exactly_the_settings_that_differ_are_named_and_never_a_value(before, after, line):
    texts = ["".join(line.format(*pair) for pair in settings.items()) for settings in (before, after)]
    assert set(changed_settings(*texts)) == {key for key in {*before, *after} if before.get(key) != after.get(key)}


@given(SETTINGS, SETTINGS)
def test_exactly_the_settings_of_a_partition_that_differ_are_named_and_never_a_value(before, after):
    texts = [" ".join(["PartitionName=p", *map("=".join, settings.items())]) for settings in (before, after)]
    differing = {key for key in {*before, *after} if before.get(key) != after.get(key)}
    assert set(changed_settings(*texts)) == {f"{key} of partition p" for key in differing}
