"""cluster_mounts, project folders and quotas."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._families import running_jobs
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_mounts import mounting, serving
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_mounts.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_mounts.spec import DeclaredMount, MountsHost
from ansible_collections.muster.hpc.plugins.module_utils._host import quotas
from ansible_collections.muster.hpc.plugins.module_utils._host.mounts import mount_fault
from ansible_collections.muster.hpc.plugins.module_utils._host.quotas import Quota
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.inventory import inventory_of
from stand_ins.machine import ScriptedRunner

GROUPS = {"slurm_controller": ["head"], "slurm_compute": ["c1", "g1"], "gpu": ["g1"], "cluster_base": ["head", "c1"]}
COLUMNS = "User,BlockStatus,FileStatus,BlockUsed,BlockSoftLimit,BlockHardLimit,BlockGrace,FileUsed"


def described(**variables):
    return FAMILY.describe(inventory_of(GROUPS, variables)).hosts


def test_each_host_gets_the_mounts_of_its_groups_and_the_storage_host_none_of_its_own():
    lustre = {"source": "10.0.0.1@o2ib:/s", "type": "Lustre", "options": "flock,noatime", "groups": "gpu"}
    hosts = described(cluster_mounts={"/sw/": {"export": True}, "/scratch": lustre})
    exported = DeclaredMount("/sw", "head:/sw", "nfs4")
    assert [hosts[name].mounts for name in ("head", "c1", "g1")] == [
        [],
        [exported],
        [DeclaredMount("/scratch", "10.0.0.1@o2ib:/s", "lustre", "flock,noatime"), exported],
    ]


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"cluster_mounts": {"/usr/": "a:/b"}}, "not the system's"),
        ({"cluster_mounts": {"/d": "files"}}, "Write server:/folder"),
        ({"cluster_mounts": {"/d": "a:/b; reboot"}}, "Use letters"),
        ({"cluster_mounts": {"/d": "a:/b", "/d/": "a:/c"}}, "there twice"),
        ({"cluster_mounts": {"/d": {"source": "a:/", "type": "ceph", "options": "secret=hush"}}}, "every user could"),
        ({"cluster_mounts": {"/d": {"source": "a:/b", "groups": ["gpus"]}}}, "Did you mean gpu"),
        ({"cluster_mounts": {"/home": "a:/b"}}, "cluster_home: false"),
        ({"cluster_projects": {"../etc": None}}, "no name for a folder"),
        ({"cluster_projects": {"a": None}, "cluster_projects_folder": "/srv/p"}, "no other host would see"),
        ({"cluster_home_quota": "50"}, "with its unit"),
    ],
)
def test_a_slip_is_refused_with_its_fix(variables, words):
    with pytest.raises(MusterError, match=words) as refusal:
        described(**variables)
    assert "hush" not in str(refusal.value)


@pytest.fixture(name="node")
def node_that_has_mounted_data(tmp_path, monkeypatch):
    """`node.steps(mounts)` gives the kinds of what a run would do for those."""
    node = SimpleNamespace(jobs=[], warnings=[], systemd=SimpleNamespace(units=lambda names: {}))
    for name in ("UNITS", "MOUNTED"):
        monkeypatch.setattr(mounting, name, tmp_path)
    monkeypatch.setattr(mounting, "FSTAB", tmp_path / "fstab")
    monkeypatch.setattr(mounting, "is_mounted", "/data".__eq__)
    monkeypatch.setattr(running_jobs, "jobs_on_this_host", lambda: node.jobs)
    (tmp_path / f"{mounting.service_of('/data')}.service").write_text("Description=Mounts /data\n")
    (tmp_path / mounting.service_of("/data")).write_text("-t nfs -o hard,retry=0 old:/data /data\n")
    node.steps = lambda mounts: [
        type(each).__name__ for each in mounting.Mounting(MountsHost("c1", mounts, ["slurmd"]), node).resources()
    ]
    return node


@pytest.mark.parametrize("mounts", [[], [DeclaredMount("/data", "new:/data")]], ids=["dropped", "moved"])
def test_a_mount_is_taken_away_only_from_a_node_without_jobs(node, mounts):
    assert "Unmounted" in node.steps(mounts)
    node.jobs = ["17"]
    assert {"Unmounted", "NoService"}.isdisjoint(node.steps(mounts))
    assert "job 17 may use it" in node.warnings[0]


def test_a_run_that_lacks_the_variable_touches_no_mount_and_one_in_fstab_is_the_sites(node):
    assert node.steps(None) == []
    mounting.FSTAB.write_text("old:/data  /data/  nfs defaults 0 0\n")
    assert node.steps([DeclaredMount("/data", "new:/data")]) == ["NoService"]


def test_a_mount_that_would_hide_files_is_refused(node, tmp_path):
    (tmp_path / "full/thesis").mkdir(parents=True)
    with pytest.raises(MusterError, match="holds thesis, which the mount would hide"):
        node.steps([DeclaredMount(str(tmp_path / "full"), "a:/b")])


@pytest.mark.parametrize(
    ("answers", "kinds", "fault"),
    [
        (True, "autofs\nnfs4\n", ""),
        (True, "autofs\n", "/data is not mounted"),
        (True, "", "/data is not mounted"),
        (False, "nfs4\n", "/data gives no answer"),
    ],
)
def test_a_mount_must_be_there_and_answer(answers, kinds, fault):
    runner = ScriptedRunner(stat=lambda *call: "1 4096" if answers else Reply(1, ""), findmnt=lambda *call: kinds)
    assert mount_fault("/data", runner, 1) == fault


@given(st.dictionaries(st.integers(0, 2**31), st.builds(Quota, st.integers(0, 2**50), st.integers(0, 2**50))))
def test_repquotas_report_is_read(found):
    rows = (f"#{number},ok,ok,{each.used},0,{each.limit},,2" for number, each in found.items())
    assert quotas.parse_report("\n".join([COLUMNS, *rows, "", "Statistics:", "Total blocks: 7"])) == found


def test_a_home_quota_spares_an_admins_own_limit_and_a_home_that_is_over_it(tmp_path, monkeypatch):
    found = {1001: Quota(5, 0), 1002: Quota(5, 777), 1003: Quota(500, 0), 1004: Quota(5, 50)}
    homes = [SimpleNamespace(name=f"u{uid}", lstat=lambda uid=uid: SimpleNamespace(st_uid=uid)) for uid in (0, *found)]
    monkeypatch.setattr(serving, "HOMES", SimpleNamespace(iterdir=lambda: homes, resolve=lambda: tmp_path))
    monkeypatch.setattr(quotas, "read_quotas", lambda *call: found)
    monkeypatch.setattr(quotas, "home_quota", lambda: 50)
    machine = SimpleNamespace(runner=None, warnings=[])
    assert next(serving.home_quotas(100, machine)).stdin == "1001 0 100 0 0\n1004 0 100 0 0\n"
    assert "u1003 holds more than its quota" in machine.warnings[0]
