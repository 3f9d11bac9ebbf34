"""One host's files and processes, under a folder of the test's."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._engine.allegiance import Allegiance
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import hosts, own_address
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Departed
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources import services
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine import allegiance, stages
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.family import FAMILY
from ansible_collections.muster.hpc.plugins.module_utils._families.gridengine.spec import (
    GridEngineHost,
    GridEngineSettings,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.joining import JoiningCluster
from ansible_collections.muster.hpc.plugins.module_utils._host import network, processes
from stand_ins.machine import ScriptedRunner, fake_prefix

POINTER = "default/common/act_qmaster"


class Host:
    def __init__(self, folder):
        self.folder, self.queues = folder, Reply(1, "", "no cqueue list defined\n")
        self.runner = ScriptedRunner(qconf=lambda *asked: self.queues)

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def install_master(self, started_as=None):
        spools = f"spooling_params {self.folder}/spooldb\nqmaster_spool_dir {self.folder}/qmaster\n"
        self.write("default/common/bootstrap", f"spooling_method berkeleydb\n{spools}")
        self.write("spooldb/sge")
        (self.folder / "qmaster").mkdir(exist_ok=True)
        if started_as:
            self.write(POINTER, f"{started_as}\n")
            self.write("qmaster/heartbeat")
            self.write("proc/9/cmdline", "/usr/lib/gridengine/sge_qmaster\0")

    def allegiance(self, is_head=False, cell="default"):
        member = GridEngineHost("here", "head", is_head, not is_head, own=GridEngineSettings(cell=cell))
        return allegiance.gridengine_allegiance(member, self.runner)


@pytest.fixture(name="host")
def gridengine_host(tmp_path, monkeypatch):
    monkeypatch.setattr(allegiance, "DEBIAN_ROOT", str(tmp_path))
    monkeypatch.setattr(allegiance, "UNIT_FOLDER", str(tmp_path))
    monkeypatch.setattr(allegiance, "_DEBIAN_EXECD_SPOOL", tmp_path / "execd")
    monkeypatch.setattr(processes, "PROC", tmp_path / "proc")
    monkeypatch.setattr(network, "addresses_of", lambda name: [])
    monkeypatch.setattr(network.socket, "gethostname", lambda: "here")
    monkeypatch.setenv("PATH", f"{fake_prefix(tmp_path, ['qconf'])}/bin")
    return Host(tmp_path)


def test_a_bare_host_and_a_fresh_package_are_nobodys(host):
    assert host.allegiance() == Allegiance()
    host.write(POINTER, "\n")
    assert host.allegiance() == Allegiance()
    host.install_master("image-builder")
    assert not host.allegiance(is_head=True).other


def test_a_host_of_another_master_is_not_ours_and_its_jobs_are_named(host):
    host.write(POINTER, "elsewhere\n")
    host.write("proc/40/cmdline", "sge_shepherd-12\0-bg\0")
    assert host.allegiance() == Allegiance(other="the Grid Engine master elsewhere", jobs=["12"])


def test_a_shadow_master_that_took_over_from_our_head_is_ours(host):
    host.write(POINTER, "spare\n")
    host.write("default/common/shadow_masters", "HEAD.example.org\nspare\n")
    assert not host.allegiance().other


def test_another_cells_master_is_no_compute_node(host):
    host.install_master("here")
    assert host.allegiance() == Allegiance()
    host.queues = Reply(0, "all.q\n")
    assert host.allegiance().other == "the Grid Engine master here"


def test_a_host_that_runs_in_another_cell_is_not_moved_by_a_variable(host):
    host.write("gridengine-exec.service", f"Environment=SGE_ND=1 SGE_ROOT={host.folder} SGE_CELL=default\n")
    assert not host.allegiance().other
    assert host.allegiance(cell="new").other == f"the Grid Engine cell {host.folder}/default"


def test_a_host_that_its_master_never_let_in_has_not_joined(host):
    host.write(POINTER, "head.example.org\n")
    assert host.allegiance() == Allegiance()
    (host.folder / "execd/here/active_jobs").mkdir(parents=True)
    assert host.allegiance() == Allegiance(joined=True)


def test_a_head_lacks_its_state_until_its_master_has_a_queue(host):
    assert "no Grid Engine cell" in host.allegiance(is_head=True).lacks
    host.install_master()
    assert "no Grid Engine spool" in host.allegiance(is_head=True).lacks
    host.install_master("here")
    assert "knows no queue" in host.allegiance(is_head=True).lacks
    host.queues = Reply(0, "all.q\n")
    assert host.allegiance(is_head=True) == Allegiance()
    (host.folder / "spooldb/sge").unlink()
    assert f"no Grid Engine spool in {host.folder}/spooldb" in host.allegiance(is_head=True).lacks


def test_a_master_with_a_full_disk_is_not_restarted(host, monkeypatch):
    host.install_master("here")
    fake_prefix(host.folder, ["sge_qmaster"])
    monkeypatch.setattr(stages, "DEBIAN_ROOT", str(host.folder))
    monkeypatch.setattr(services, "UNIT_FOLDER", str(host.folder))
    monkeypatch.setattr(hosts.shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    host.write("gridengine-master.service", "edited")
    with pytest.raises(MusterError, match="spooldb on here has 0 MB free"):
        stages.daemons_stage(GridEngineHost("here", "here", is_head=True, is_node=False), host.runner)


def test_names_are_mended_and_daemons_restarted_only_where_they_do_not_work(host, monkeypatch):
    def daemons(is_head):
        """Whether /etc/hosts is mended, and whether each daemon restarts for it."""
        member = GridEngineHost("here", "here", is_head, is_node=True)
        _install, stage = FAMILY.stages(JoiningCluster("here", None, {}, [], head_resolves=False), member, machine)
        found = [each for each in stage.resources if isinstance(each, services.Service)]
        is_mended = isinstance(stage.resources[0], own_address.OwnAddress)
        return is_mended, [each.outdated or "/etc/hosts" in each.reads for each in found]

    machine = SimpleNamespace(runner=host.runner, departed=Departed(), distribution=SimpleNamespace(manager="apt"))
    monkeypatch.setattr(own_address.Resolver, "own_addresses", lambda self: ["10.0.0.1"])
    monkeypatch.setattr(own_address.Resolver, "addresses_in_dns", lambda *asked, ipv6: [])
    host.install_master("here")
    fake_prefix(host.folder, ["sge_qmaster", "sge_execd"])
    monkeypatch.setattr(stages, "DEBIAN_ROOT", str(host.folder))
    monkeypatch.setattr(stages, "connection_fault", lambda *place: "refused")
    monkeypatch.setattr(own_address, "HOSTS_FILE", str(host.folder / "hosts"))
    host.queues = Reply(0, "all.q\n")
    assert (daemons(is_head=True), daemons(is_head=False)) == ((False, [False, False]), (False, [False]))
    host.write("hosts", "127.0.1.1 here\n")
    assert (daemons(is_head=True), daemons(is_head=False)) == ((False, [False, False]), (True, [True]))
    host.queues = Reply(1, "", 'error: commlib error: access denied (client IP resolved to host name "localhost")')
    assert daemons(is_head=True) == (True, [True, True])
    host.write("proc/40/cmdline", "sge_shepherd-12\0-bg\0")
    assert (daemons(is_head=True), daemons(is_head=False)) == ((True, [True, False]), (False, [False]))


def test_the_execution_daemon_waits_for_a_shared_home_from_its_next_start_on(host, monkeypatch):
    host.install_master()
    fake_prefix(host.folder, ["sge_execd"])
    monkeypatch.setattr(stages, "DEBIAN_ROOT", str(host.folder))
    monkeypatch.setattr(stages, "connection_fault", lambda *place: "refused")
    monkeypatch.setattr(stages.home, "has_our_mount", lambda: True)
    *_others, daemon, drop_in = stages.daemons_stage(GridEngineHost("here", "head", False, True), host.runner)
    assert drop_in.path.endswith("/gridengine-exec.service.d/muster-home.conf")
    assert "findmnt --mountpoint /home" in drop_in.content
    assert drop_in.path not in daemon.reads
