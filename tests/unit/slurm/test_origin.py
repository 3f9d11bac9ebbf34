"""Who a run says it is."""

import subprocess

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Origin
from ansible_collections.muster.hpc.plugins.plugin_utils.origin import origin_of


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SUDO_USER", "alice")
    (tmp_path / "site/inventory").mkdir(parents=True)
    (tmp_path / "site/inventory/hosts").touch()
    return tmp_path / "site"


def git(project, *arguments):
    command = ["git", "-C", project, "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
    return subprocess.check_output(command, text=True).strip()


def origin_in(project):
    return origin_of({"ansible_inventory_sources": [str(project / "inventory/hosts"), "c1,c2"]})


@pytest.mark.parametrize(("edited", "dirty"), [("notes", False), ("inventory/hosts", True), ("inventory/new", True)])
def test_the_commit_is_the_inventorys_and_is_marked_if_that_was_edited(project, edited, dirty):
    for command in (["init", "--quiet"], ["add", "."], ["commit", "--quiet", "--message=x"]):
        git(project, *command)
    (project / edited).write_text("x")
    origin = origin_in(project)
    assert (origin.user, origin.commit, origin.dirty) == ("alice", git(project, "rev-parse", "HEAD"), dirty)


def test_an_inventory_outside_git_has_no_commit(project):
    assert (origin_in(project).user, origin_in(project).commit) == ("alice", "")


def test_awx_says_who_launched_which_job():
    variables = {"awx_job_id": 812, "awx_user_name": "bob", "awx_project_revision": "3f9c"}
    assert origin_of(variables) == Origin("bob", commit="3f9c", awx_job="812")
