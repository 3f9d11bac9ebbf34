"""What a sync does to Slurm's associations, and to homes."""

import os
import pwd

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.directory import homes
from ansible_collections.muster.hpc.plugins.module_utils._families.directory.accounts import Found, Wanted, plan
from ansible_collections.muster.hpc.plugins.module_utils._families.directory.people import Group, People, Person
from ansible_collections.muster.hpc.plugins.module_utils._families.directory.spec import Account
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.member_grants import MemberGrants
from stand_ins.machine import ScriptedRunner

MANY = [f"u{number:02}" for number in range(30)]
FREE, BARRED = ("", ""), ("0", "0")
MODIFY = 'modify user where name={} account=lab cluster=c partition="" set MaxSubmitJobs={} GrpSubmitJobs={}'


def people(members, disabled=(), **groups):
    users = {name: Person(None, "", name not in disabled) for name in {*members, *MANY}}
    return People(users, {name: Group(set(own)) for name, own in {"lab": members, **groups}.items()})


def planned(directory, in_slurm, granted=None, account=None, **options):
    """`in_slurm` has each user's limits in the account lab. By default the sync has granted them all."""
    found = Found({"lab"}, {("lab", name): own for name, own in in_slurm.items()}, {}, set())
    wanted = Wanted({"lab": account or Account(["lab"])}, directory, **options)
    return plan(wanted, found, granted or MemberGrants({"lab": sorted(in_slurm)}), "c")


def test_newcomers_are_added_and_coordinators_are_members_too():
    assert planned(people(["ann"], leads=["u00"]), {}, account=Account(["lab"], ["leads"])).commands == [
        "add user ann,u00 Account=lab Cluster=c",
        "add coordinator Account=lab Names=u00",
    ]


def test_a_leaver_is_barred_and_never_deleted_and_comes_back_to_the_limits_that_they_had():
    left = planned(people(["ann"]), {"ann": FREE, "bob": ("100", "")})
    assert left.commands == [MODIFY.format("bob", 0, 0)]
    assert planned(people(["ann"]), {"ann": FREE, "bob": BARRED}, left.after).commands == []
    back = planned(people(["ann", "bob"]), {"ann": FREE, "bob": BARRED}, left.after)
    assert (back.commands, back.after.barred) == ([MODIFY.format("bob", 100, -1)], {})
    assert planned(people(["ann", "bob"]), {"ann": FREE, "bob": BARRED}, back.during).commands == back.commands


def test_a_place_that_an_admin_or_the_inventory_gave_is_left_alone():
    in_slurm, granted = dict.fromkeys(["ann", "byhand", "declared"], FREE), MemberGrants({"lab": ["ann", "declared"]})
    assert planned(people(["ann"]), in_slurm, granted, declared=[("lab", "declared")]).commands == []


def test_many_who_vanish_at_once_stay_until_an_admin_allows_it_and_one_who_is_disabled_does_not():
    directory, in_slurm = people(MANY[:3], disabled=["u02"]), dict.fromkeys(MANY, FREE)
    held = planned(directory, in_slurm)
    assert held.commands == [MODIFY.format("u02", 0, 0)]
    assert "27 of 30 users" in held.problems[0]
    assert list(planned(directory, in_slurm, may_remove_many=True).after.barred["lab"]) == MANY[2:]


def test_a_group_that_is_missing_takes_nobodys_account():
    renamed = planned(people([]), {"u00": FREE}, account=Account(["gone"]))
    assert (renamed.commands, "has no group gone" in renamed.problems[0]) == ([], True)


@pytest.mark.parametrize("name", ["a b", "x,root", "x\ndelete cluster c", "a=b", "-i", "é"])
def test_a_name_that_sacctmgr_would_read_as_more_than_a_name_gets_no_account(name):
    odd = planned(people([name, "ann"]), {})
    assert (odd.commands, len(odd.problems)) == (["add user ann Account=lab Cluster=c"], 1)


@pytest.fixture(name="make_home")
def making_one_home(tmp_path, monkeypatch):
    def make_home(home):
        account = pwd.struct_passwd(("ann", "x", os.getuid(), os.getgid(), "", str(home), "/bin/sh"))
        monkeypatch.setattr(homes.pwd, "getpwnam", lambda name: account)
        return homes.make_homes(["ann"], [str(tmp_path.parent)], ScriptedRunner(), dry_run=False)

    monkeypatch.setattr(homes, "SKELETON", tmp_path / "skel")
    homes.SKELETON.mkdir()
    (homes.SKELETON / ".profile").touch()
    return make_home


def test_a_new_home_is_private_and_has_the_skeleton_and_one_that_exists_is_untouched(make_home, tmp_path):
    home = tmp_path.with_name(f"{tmp_path.name}-ann")
    assert make_home(home).made == [str(home)]
    assert (home.stat().st_mode & 0o777, [path.name for path in home.iterdir()]) == (0o700, [".profile"])
    (home / ".profile").unlink()
    assert (make_home(home).made, list(home.iterdir())) == ([], [])


@pytest.mark.parametrize("home", ["/etc/cron.d/ann", "{}/../../ann", "{}/link/ann", "ann"])
def test_no_home_is_made_outside_the_homes_folders_whatever_the_directory_says(make_home, tmp_path, home):
    (tmp_path / "link").symlink_to("/etc")
    made = make_home(home.format(tmp_path))
    assert (made.made, "outside directory_home_folders" in made.problems[0]) == ([], True)


def test_only_those_whom_slurmdbd_does_not_know_are_loaded_in_bulk():
    found = Found({"lab", "other"}, {("other", "bob"): FREE}, {"bob": "other"}, set())
    wanted = Wanted({"lab": Account(["lab"])}, people(["ann", "bob"]))
    assert plan(wanted, found, MemberGrants(), "c").newcomers == {"lab": ["ann"]}
