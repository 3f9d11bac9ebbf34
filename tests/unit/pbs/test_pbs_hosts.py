"""One host's files and processes, under a folder of the test's."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs import installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.allegiance import Allegiance
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining import hosts, removals
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.files import File
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.services import Service
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs import output
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.allegiance import pbs_allegiance
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.spec import PbsHost, PbsSettings
from ansible_collections.muster.hpc.plugins.module_utils._families.pbs.stages import daemons_stage, loses_output
from ansible_collections.muster.hpc.plugins.module_utils._host import network, processes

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

    def plan(self, **options):
        return daemons_stage(member(**options), installation.Installation.find(), self.site.runner)

    def planned_files(self, **options):
        return {each.path: each.content for each in self.plan(**options) if isinstance(each, File)}

    def planned_service(self, **options):
        return next(each for each in self.plan(**options) if isinstance(each, Service) and each.name == "pbs")

    def run_a_job(self, home=".", **conf):
        self.conf(PBS_START_MOM=1, **conf)
        self.start("mom", home)
        self.write(f"{home}/mom_priv/jobs/7.head.JB")

    def serve(self):
        self.conf(PBS_START_MOM=0, PBS_START_SERVER=1, PBS_START_SCHED=1, PBS_START_COMM=1)
        self.start("server")
        self.site.qmgr("create node n1")

    def allegiance(self, **options):
        return pbs_allegiance(member(**options), self.site.runner)


def member(is_head=False, head_name="head", **own):
    return PbsHost("here", head_name, is_head, not is_head, own=PbsSettings(**own))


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


def test_a_restart_is_refused_under_a_job_of_a_mom_with_a_home_of_its_own(host):
    host.run_a_job("local", PBS_MOM_HOME=host.folder / "local")
    assert str(host.folder / "local/mom_priv/config") in host.planned_files()
    with pytest.raises(MusterError, match=r"another PBS_CORE_LIMIT .* kill its jobs \(7.head\)"):
        host.plan(conf={"PBS_CORE_LIMIT": "0"})


def test_a_dead_mom_is_not_started_over_a_job_that_still_runs(host):
    host.conf(PBS_START_MOM=1)
    host.write("mom_priv/jobs/7.head.JB")
    assert host.planned_service().incomplete
    host.write("proc/40/environ", "PBS_JOBID=7.head\0")
    with pytest.raises(MusterError, match=r"job 7.head.*pbs_mom -p"):
        host.plan()


@pytest.mark.parametrize("line", ["$enforce mem", "$wallmult 10", "$usecp /home /home", "$logevnt 255"])
def test_a_busy_mom_gets_no_line_that_may_end_it_or_its_jobs(host, line):
    host.run_a_job()
    host.plan(mom_config=["$usecp *:/home /home", "$logevent 0x1ff"])
    with pytest.raises(MusterError, match=r"runs job 7.head, .* in pbs_mom_config"):
        host.plan(mom_config=[line])
    (host.folder / "mom_priv/jobs/7.head.JB").unlink()
    host.plan(mom_config=[line])


def test_a_forgotten_mom_config_is_a_mass_removal(host):
    host.conf()
    lines = [f"site{number} 1" for number in range(6)]
    host.write("mom_priv/config", host.planned_files(mom_config=lines)[str(host.folder / "mom_priv/config")])
    host.plan(mom_config=[line.replace(" 1", " 2") for line in lines[1:]])
    with pytest.raises(MusterError, match="6 of 6 settings of pbs_mom_config"):
        host.plan()
    host.plan(allow_removals=True)


def test_a_login_host_gets_its_servers_name_and_no_daemon(host):
    host.conf("CHANGE_THIS_TO_PBS_SERVER_HOSTNAME", PBS_START_MOM=1)
    planned = daemons_stage(PbsHost("here", "head", False, False), installation.Installation.find(), host.site.runner)
    (conf,) = (installation.parse_conf(each.content) for each in planned if isinstance(each, File))
    assert (conf["PBS_SERVER"], conf["PBS_START_MOM"]) == ("head", "0")
    assert not any(isinstance(each, Service) for each in planned)


def test_a_node_whose_home_muster_mounts_waits_for_it_from_its_next_start(host, monkeypatch):
    host.run_a_job()
    drop_in = "/etc/systemd/system/pbs.service.d/muster-home.conf"
    assert drop_in not in host.planned_files()
    monkeypatch.setattr(output.home, "has_our_mount", lambda: True)
    assert "findmnt --mountpoint /home" in host.planned_files()[drop_in]
    assert (host.planned_service().outdated, host.planned_service().reads) == (False, ())


def test_a_busy_mom_learns_of_a_shared_folder_after_the_sites_own_lines(host):
    host.run_a_job()
    files = host.planned_files(shared_folders=["/home"], mom_config=["$usecp far:/home /far"])
    assert "$usecp far:/home /far\n$usecp *:/home/ /home/\n" in files[str(host.folder / "mom_priv/config")]


@pytest.mark.parametrize(
    ("own", "loses"),
    [({}, True), ({"mom_config": ["$usecp *:/home /home"]}, False), ({"shared_folders": ["/data"]}, False)],
)
def test_a_node_that_cannot_copy_into_home_is_reported_unless_the_site_has_said_what_is_shared(
    host, monkeypatch, own, loses
):
    monkeypatch.setattr(output, "shared_folders", lambda volumes, config: ["/homework"])
    host.conf()
    assert loses_output(member(**own), host.plan(**own)) == loses


def test_another_spelling_of_the_head_restarts_nothing(host):
    host.run_a_job(server="pbs")
    assert not host.planned_service().outdated


def test_a_daemon_is_awaited_on_the_port_that_it_is_given(host):
    host.conf()
    assert host.planned_service(conf={"PBS_MOM_SERVICE_PORT": "16002"}).port == 16002


@pytest.mark.parametrize("key", ["PBS_BATCH_SERVICE_PORT", "PBS_MOM_SERVICE_PORT", "PBS_AUTH_METHOD", "PBS_LEAF_NAME"])
def test_the_server_is_not_cut_off_from_running_jobs(host, site, key):
    host.serve()
    job = site.server.submit("ann", ["true"])
    host.plan(is_head=True, conf={key: "16001"})
    site.server.jobs[job]["node"] = "n1"
    assert host.planned_service(is_head=True, conf={"PBS_CORE_LIMIT": "0"}).outdated
    with pytest.raises(MusterError, match=f"another {key} .* lose job {job}"):
        host.plan(is_head=True, conf={key: "16001"})


def test_the_server_keeps_its_name_while_a_job_waits(host, site):
    host.serve()
    job = site.server.submit("ann", ["true"], held=True)
    with pytest.raises(MusterError, match=f"another PBS_SERVER .* lose job {job}"):
        host.plan(is_head=True, conf={"PBS_SERVER": "pbs"})


def test_the_server_is_not_moved_to_an_empty_home(host):
    host.serve()
    with pytest.raises(MusterError, match="has no datastore, so the server would forget"):
        host.plan(is_head=True, conf={"PBS_HOME": str(host.folder / "new")})


def test_a_server_that_is_down_is_started_but_not_on_another_port(host):
    host.serve()
    host.write("server_priv/server.lock")
    assert host.planned_service(is_head=True).incomplete
    with pytest.raises(MusterError, match="its server is down"):
        host.plan(is_head=True, conf={"PBS_BATCH_SERVICE_PORT": "16001"})


def test_a_server_with_a_full_disk_is_not_restarted(host, monkeypatch):
    host.serve()
    monkeypatch.setattr(hosts.shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    host.plan(is_head=True)
    with pytest.raises(MusterError, match="has 0 MB free"):
        host.plan(is_head=True, conf={"PBS_CORE_LIMIT": "0"})


def test_a_restart_of_the_server_opens_no_node_that_was_closed_by_hand(host, site):
    host.serve()
    site.ensure("present", "n2")
    site.ensure("drained", "n2")
    site.qmgr("set node n1 state+=offline")
    with pytest.raises(MusterError, match="would open n1, which"):
        host.plan(is_head=True, conf={"PBS_CORE_LIMIT": "0"})
    site.qmgr("set node n1 resources_available.muster_hold=maintenance")
    host.plan(is_head=True, conf={"PBS_CORE_LIMIT": "0"})
