"""Groups that were granted, on made-up account files. The scenario machines has real ones."""

import json
import os
import subprocess

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base import people
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.spec import Person

ANN = Person("ann", 4000, shell="/bin/sh")


@pytest.fixture(name="host")
def host_with_ann(tmp_path, monkeypatch):
    gids = {"sudo": 27, "video": 44, "imaging": 5000, people.OURS: 900}
    (tmp_path / "passwd").write_text("ann:x:4000:4000::/home/ann:/bin/sh\n")
    (tmp_path / "group").write_text("".join(f"{name}:x:{gid}:ann\n" for name, gid in gids.items()))
    monkeypatch.setattr(people, "ETC", tmp_path)
    monkeypatch.setattr(people, "GRANTS", tmp_path / "people.json")
    monkeypatch.setattr(people.paths, "gid_of", gids.get)
    monkeypatch.setattr(people.paths, "ids_of", {"ann": (4000, 4000)}.get)
    return tmp_path


def commands(listed, ansible_user="admin"):
    return [each.argv for each in people.account_commands("c01", listed, {"imaging": 5000}, ansible_user)]


def grant(host, *groups):
    (host / "people.json").write_text(json.dumps({"format": 1, "groups": {"ann": groups}}))


def test_a_granted_group_is_taken_back_and_one_given_by_hand_stays(host):
    grant(host, "imaging", "sudo")
    usermod, record = commands([Person("ann", 4000, groups=["imaging"], shell="/bin/sh")])
    assert "--groups=imaging,muster-users,video" in usermod
    assert record[-1] == str(host / "people.json")


def test_someone_who_leaves_loses_what_was_granted(host):
    grant(host, "sudo")
    assert commands([])[:-1] == [["usermod", "--expiredate=1", "ann"], ["gpasswd", "--delete", "ann", "sudo"]]


def test_without_a_record_nothing_is_removed_on_a_guess_and_the_rest_is_named(host):
    assert "--groups=muster-users,sudo,video" in commands([ANN])[0]
    assert "does not declare ann in sudo, ann in video." in people.undeclared_groups([ANN], ["imaging"])[0]
    grant(host)
    assert (commands([ANN]), people.undeclared_groups([ANN], ["imaging"])) == ([], [])


def test_ansibles_own_user_is_not_shut_out(host):
    grant(host, "sudo")
    with pytest.raises(MusterError, match="ann would leave sudo on c01, and Ansible logs in as ann"):
        commands([ANN], ansible_user="ann")


@pytest.mark.usefixtures("host")
def test_a_shell_that_the_host_lacks_is_refused():
    with pytest.raises(MusterError, match="c01 lacks /no/tcsh, the shell of bob"):
        commands([Person("bob", 4001, shell="/no/tcsh")])


def test_a_declared_primary_group_is_given_and_taken_back(host):
    grant(host)
    assert "--gid=imaging" in commands([Person("ann", 4000, shell="/bin/sh", group="imaging")])[0]
    (host / "people.json").write_text(json.dumps({"format": 1, "groups": {"ann": []}, "primary": {"ann": "imaging"}}))
    assert any("--gid=ann" in command for command in commands([ANN]))


@pytest.mark.parametrize(
    ("chown", "status", "left"),
    [
        ('test ! -e "$HOME" && touch "$3/ours"', 0, ["ann", "ann/ours"]),
        ('mkdir "$HOME" && touch "$HOME/theirs" "$3/ours"', 0, ["ann", "ann/theirs"]),
        ("false", 1, []),
    ],
    ids=["alone", "another host is quicker", "it fails"],
)
def test_a_home_is_never_seen_before_it_is_the_users(host, chown, status, left):
    homes = host / "homes"
    (host / "passwd").write_text(f"ann:x:4000:4000::{homes}/ann:/bin/sh\n")
    (host / "chown").write_text(f"#!/bin/sh\n{chown}\n")
    (host / "chown").chmod(0o755)
    make = next(people.home_commands("c01", [ANN], "admin"))
    environment = {"PATH": f"{host}:{os.environ['PATH']}", "HOME": f"{homes}/ann"}
    assert subprocess.run(make.argv, env=environment, check=False).returncode == status
    found = [*homes.iterdir(), *homes.glob("*/ours"), *homes.glob("*/theirs")]
    assert [str(each.relative_to(homes)) for each in found] == left
