"""Turns, backups, the PAM stack, and what the playbooks refuse before they contact a host."""

from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core import stored
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine import rolling
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Hold, Node
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import pam
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.care import backup
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.host import SlurmHost
from hypothesis import given
from hypothesis import strategies as st
from lab.cluster import Run
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix

PAM_LINES = [
    *("@include common-session", "session include common-session", "account sufficient pam_sss.so", "# a comment", ""),
    *("-session optional pam_systemd.so", "session [success=1 default=ignore] pam_succeed_if.so quiet"),
]


def test_an_empty_node_takes_the_place_of_one_that_is_still_draining():
    held = Node("held", hold=Hold.OURS, reason=rolling.WAITING)
    nodes = [(Node("busy"), ("1",)), (held, ("2", "3")), (Node("empty"), ())]
    candidates = [rolling.Candidate(node.name, node, jobs) for node, jobs in nodes]
    assert [each.host for each in rolling.choose(candidates, 1)] == ["empty"]
    assert [each.host for each in rolling.choose(candidates, 2)] == ["empty", "held"]


def test_a_backup_is_private_holds_only_slurms_folders_and_shows_damage(tmp_path):
    state, saved = tmp_path / "spool", tmp_path / "backups/20300101T000000Z"
    for name in ("job_state", "hash.1/job.1/script", "muster/munge.key", "cron/root"):
        (state / name).parent.mkdir(parents=True, exist_ok=True)
        (state / name).write_text(name)
    head = Head(Installation(ScriptedRunner(), fake_prefix(tmp_path / "slurm", [])), InstantClock())

    backup.archive_state(head, state, saved, "root", [7])

    archive = saved / "state.tar.gz"
    listed = Run.of(["tar", "--list", "--file", archive]).output
    assert ("hash.1/job.1/script" in listed, "munge.key" in listed, "cron" in listed) == (True, True, False)
    assert [path.stat().st_mode & 0o077 for path in (saved, archive)] == [0, 0]
    assert backup.verified(saved, "state").running == [7]
    archive.write_bytes(archive.read_bytes()[:-1])
    with pytest.raises(MusterError, match="missing or damaged"):
        backup.verified(saved, "state")
    with pytest.raises(MusterError, match="There is: 20300101T000000Z"):
        backup.verified(saved.with_name("20290101T000000Z"), "state")


@pytest.mark.parametrize(("text", "words"), [('{"format": 2}', "Upgrade muster.hpc"), ("[1]", "is damaged")])
def test_a_journal_of_another_format_is_refused(tmp_path, text, words):
    (tmp_path / "journal").write_text(text)
    with pytest.raises(MusterError, match=words):
        stored.load(tmp_path / "journal", backup.MANIFEST_FORMAT)


@given(st.lists(st.sampled_from(PAM_LINES), min_size=1).map(lambda lines: "".join(f"{line}\n" for line in lines)))
def test_sshds_stack_lets_admins_pass_drops_pam_systemd_and_can_be_undone(text):
    stack = {"sshd": text, "common-session": "session optional pam_systemd.so\n"}
    member = SlurmHost("c01", ["compute"], "c01", pam_admins=["wheel"])
    written = {Path(file.path).name: file.content for file in pam.files(member, stack, ["deploy"])}
    rules = [line.partition("#")[0] for line in written["sshd"].splitlines() if line.partition("#")[0]]
    assert [rule.split()[1] for rule in rules[:4]] == ["[success=3", "[success=2", "[success=1", "required"]
    assert not [rule for rule in rules if "pam_systemd" in rule or " common-session" in rule]
    assert written["pam-ansible-users"] == "deploy\n"
    assert pam.original(written["sshd"]) == text


@pytest.mark.parametrize(
    ("playbook", "variables", "words"),
    [
        ("rolling", "reboot=true", "never means all"),
        ("rolling", "nodes=c01", "There is nothing to do"),
        ("rolling", "nodes=c01 task_file=gone.yml", "is no file"),
        ("rolling", "nodes=c01 reboot=true max_out=0", "max_out is '0'"),
        ("upgrade", "x=1", "upgrade_to is not set"),
        ("rotate_keys", "rotate=ssh", "Give munge, jwt"),
        ("restore", "backup=../x", "Give the name of a backup"),
        ("site", "slurm_pam_adopt=true slurm_confinement=false", "Add Contain to PrologFlags"),
    ],
)
def test_a_wrong_variable_is_refused_before_any_host_is_contacted(tmp_path, playbook, variables, words):
    (tmp_path / "hosts").write_text(
        "[slurm_controller]\nhead\n[slurm_compute]\nc01\n[all:vars]\nansible_ssh_executable=false"
    )
    run = Run.of(["ansible-playbook", "-i", tmp_path / "hosts", f"playbooks/{playbook}.yml", "-e", variables])
    assert run.refused(words).hosts_with("unreachable") == set()
