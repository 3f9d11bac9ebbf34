"""One host's files and processes, under a folder of the test's."""

import subprocess
import sys

import pytest
from ansible_collections.muster.hpc.plugins.module_utils.allegiance import Allegiance
from ansible_collections.muster.hpc.plugins.module_utils.host import network
from ansible_collections.muster.hpc.plugins.module_utils.joining import processes, removals
from ansible_collections.muster.hpc.plugins.module_utils.joining.hosts import Member
from ansible_collections.muster.hpc.plugins.module_utils.pbs import installation
from ansible_collections.muster.hpc.plugins.module_utils.pbs_cluster.allegiance import pbs_allegiance

DNS = {"head": ["10.0.0.1"], "pbs": ["10.0.0.1"], "head.a.org": ["10.0.0.1"], "head.b.org": ["10.9.0.1"]}


class Host:
    def __init__(self, folder, site):
        self.folder, self.site, self.daemons = folder, site, []

    def write(self, name, text=""):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def conf(self, server="head", **more):
        settings = {"PBS_EXEC": self.folder, "PBS_HOME": self.folder, "PBS_SERVER": server, **more}
        self.write("pbs.conf", "".join(f"{key}={value}\n" for key, value in settings.items()))

    def start(self, daemon, home="."):
        waits = [sys.executable, "-c", "print(flush=True); input()", f"pbs_{daemon}"]
        # pylint: disable-next=consider-using-with
        self.daemons.append(subprocess.Popen(waits, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.daemons[-1].stdout.readline()
        self.write(f"{home}/{daemon}_priv/{daemon}.lock", str(self.daemons[-1].pid))
        if daemon == "server":
            self.write("datastore/PG_VERSION")

    def allegiance(self, **options):
        return pbs_allegiance(member(**options), self.site.runner)


def member(is_head=False, head_name="head", **own):
    own = {"prefix": None, "conf": {}, "mom_config": [], "allow_removals": False, **own}
    return Member("here", head_name, is_head, not is_head, own)


@pytest.fixture(name="host")
def pbs_host(tmp_path, site, monkeypatch):
    monkeypatch.setattr(installation, "CONF_PATH", tmp_path / "pbs.conf")
    monkeypatch.setattr(processes, "PROC", tmp_path / "proc")
    monkeypatch.setattr(removals, "FOLDER", tmp_path)
    monkeypatch.setattr(network, "addresses_of", lambda name: DNS.get(name, []))
    monkeypatch.setattr(network, "short_hostname", lambda: "here")
    host = Host(tmp_path, site)
    yield host
    for daemon in host.daemons:
        daemon.communicate(b"\n")


def test_a_bare_host_and_a_fresh_package_are_nobodys(host):
    assert host.allegiance() == Allegiance()
    host.conf("CHANGE_THIS_TO_PBS_SERVER_HOSTNAME")
    assert host.allegiance() == Allegiance()
    host.conf("image-builder", PBS_START_SERVER=1)
    assert not host.allegiance(is_head=True).other


def test_a_node_of_another_server_is_not_ours_and_its_jobs_are_named(host):
    host.conf("elsewhere", PBS_MOM_HOME=host.folder / "local")
    host.start("mom", "local")
    host.write("local/mom_priv/jobs/7.elsewhere.JB")
    assert host.allegiance() == Allegiance(other="the PBS server elsewhere", jobs=["7.elsewhere"])


@pytest.mark.parametrize("server", ["HEAD", "head:15001", "head.a.org", "pbs"])
def test_another_spelling_of_the_head_is_ours(host, server):
    host.conf(server)
    assert not host.allegiance().other


def test_another_sites_head_of_the_same_short_name_is_not_ours(host):
    host.conf("head.b.org")
    assert host.allegiance(head_name="head.a.org").other


def test_another_clusters_server_is_no_compute_node_but_may_be_our_head_under_its_old_name(host):
    host.conf("here", PBS_START_SERVER=1)
    host.start("server")
    assert (host.allegiance().other, host.allegiance(is_head=True).other) == ("the PBS server here", "")


def test_a_node_that_no_server_ever_answered_has_not_joined(host):
    host.conf()
    assert not host.allegiance().joined
    host.start("mom")
    host.write("mom_logs/20260102", "01/02/2026 10:00:00;0002;pbs_mom;Svr;pbs_mom;HELLO sent to server at head\n")
    assert not host.allegiance().joined
    host.write("mom_logs/20260101", "01/01/2026 10:00:00;0002;pbs_mom;Svr;pbs_mom;ReplyHello from server at x\n")
    assert host.allegiance().joined


def test_a_head_lacks_its_state_without_a_datastore_and_with_a_new_one(host, site):
    host.conf(PBS_START_SERVER=1)
    assert "no PBS datastore" in host.allegiance(is_head=True).lacks
    host.start("server")
    assert "knows no node" in host.allegiance(is_head=True).lacks
    site.qmgr("create node n1")
    assert not host.allegiance(is_head=True).lacks


def test_a_head_whose_nodes_were_all_removed_is_not_lost(host):
    host.conf(PBS_START_SERVER=1)
    host.start("server")
    removals.Removals.of("pbs").remember({"n1": {}})
    assert not host.allegiance(is_head=True).lacks


def test_a_jobs_file_that_outlasted_a_crash_is_no_job(host):
    host.conf()
    host.write("mom_priv/jobs/7.head.JB")
    assert host.allegiance().jobs == []
    host.write("proc/40/environ", "A=1\0PBS_JOBID=7.head\0")
    assert host.allegiance().jobs == ["7.head"]
