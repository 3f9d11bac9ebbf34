import json
import socket
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Runner
from ansible_collections.muster.hpc.plugins.module_utils._drivers.hpcpack.connection import Connection
from ansible_collections.muster.hpc.plugins.module_utils._drivers.hpcpack.head import Head, parse_statuses
from ansible_collections.muster.hpc.plugins.module_utils._drivers.hpcpack.node_manager import NodeManager
from ansible_collections.muster.hpc.plugins.module_utils._drivers.hpcpack.transport import Transport
from ansible_collections.muster.hpc.plugins.module_utils._engine.lifecycle import Wanted, converge
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack import agent as installing
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack import spec, tasks
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack.listener import Reports
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack.nodes import Asked, HpcPackNodes
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack.queries import (
    Counter,
    Reporting,
    set_reporting,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.hpcpack.spec import HpcPackHost
from ansible_collections.muster.hpc.plugins.module_utils._host import processes
from ansible_collections.muster.hpc.plugins.modules.hpcpack_task import OPTIONS
from hypothesis import given
from hypothesis import strategies as st
from lab.certificates import issue
from lab.self_signed import self_signed
from stand_ins.hpcpack import agent, head
from stand_ins.hpcpack.web import Refusal, serve
from stand_ins.machine import InstantClock, ScriptedRunner


@pytest.fixture(name="site")
def head_and_agent(tmp_path):
    authority, certificate = map(str, issue(tmp_path, "another.name"))
    config = {"ListeningUri": "https://127.0.0.1:0", "ClusterAuthenticationKey": "key", "HeartbeatUri": "https://head"}
    (tmp_path / "config").write_text(
        json.dumps({**config, "CertificateChainFile": certificate, "PrivateKeyFile": None})
    )
    site = SimpleNamespace(
        agent=agent.Agent(tmp_path / "config", "n1", False), head=head.Head("head", "key", 0), folder=tmp_path
    )
    servers = site.agent.listen(), serve(site.head.answer, "127.0.0.1", 0, certificate, None, authority)
    heads = (f"127.0.0.1:{servers[1].server_port}",)
    site.connection = Connection(
        heads, "key", certificate, None, authority, True, False, True, servers[0].server_port, 5, 0
    )
    yield site
    for server in servers:
        server.shutdown()
        server.server_close()


def manager(site, **changes):
    return NodeManager(Transport(replace(site.connection, **changes), len), "N1.example.org", "127.0.0.1")


def run(site, command, **options):
    defaults = {name: each.get("default") for name, each in OPTIONS.items() if name != "state"}
    asked = tasks.TaskRequest(**{**defaults, "command": command, "user": "ann", **options})
    return tasks.run_task(manager(site), asked, Runner(len), Clock(), dry_run=False)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def test_a_self_signed_certificate_with_only_a_common_name_is_pinned_by_ca_path(site, tmp_path):
    public, private = map(str, self_signed(tmp_path))
    other = str(self_signed(tmp_path, "other")[0])
    server = serve(site.head.answer, "127.0.0.1", 0, private, None, site.connection.ca_path)
    pinned = replace(
        site.connection, heads=(f"127.0.0.1:{server.server_port}",), ca_path=public, validate_hostname=True
    )
    try:
        assert Head(Transport(pinned, len)).groups() == Head(Transport(site.connection, len)).groups()
        with pytest.raises(MusterError, match=r"is not trusted.*that very certificate"):
            Head(Transport(replace(pinned, ca_path=other), len)).groups()
    finally:
        server.shutdown()
        server.server_close()


def test_each_fault_has_its_own_message(site, tmp_path_factory):
    stranger = str(issue(tmp_path_factory.mktemp("other"), "x")[0])
    for changes, words in (
        ({"authentication_key": "KEY"}, "refused the authentication key"),
        ({"ca_path": stranger}, "is not trusted: .*local issuer"),
        ({"validate_hostname": True}, "is not trusted: .*mismatch"),
        ({"port": unused_port()}, "cannot be reached after 4 tries"),
    ):
        with pytest.raises(MusterError, match=words):
            manager(site, **changes).probe()
    with pytest.raises(MusterError, match=r"answered 500: Job 7 was not started on this node\."):
        run(site, "true", job_id=7)


def test_a_harmless_request_is_repeated_and_the_probe_repoints_nothing(site):
    site.agent.faults["peektaskoutput"] = "lose"
    manager(site).probe()
    assert (site.agent.seen, site.agent.config["HeartbeatUri"]) == (["peektaskoutput"] * 2, "https://head")


@pytest.mark.parametrize(("status", "fault"), [(0, "lose"), (253, None)])
def test_a_lost_reply_and_exit_253_each_run_the_command_once(site, status, fault):
    site.agent.faults["startjobandtask"] = fault
    folder = site.folder / "it's $(here)"
    folder.mkdir()
    done = run(site, f"echo ran | tee -a count; exit {status}", chdir=str(folder))
    assert (done["rc"], done["stdout"], (folder / "count").read_text(), site.agent.jobs) == (
        status,
        "ran\n",
        "ran\n",
        {},
    )


def test_a_task_is_ended_at_its_timeout_and_gives_its_output_so_far(site):
    done = run(site, "echo begun; sleep 60", task_timeout=1, grace_period=1)
    assert ("was ended" in done["errors"][0], done["stdout"], site.agent.jobs) == (True, "begun\n", {})


def test_a_callback_that_never_comes(site):
    site.agent.config["TaskCompletionUri"] = f"https://127.0.0.1:{unused_port()}/"
    assert "No report came" in run(site, "true", task_timeout=2)["errors"][0]


def test_a_kept_job_takes_more_tasks_until_it_is_ended(site):
    job_id = run(site, "true", keep_job=True)["job_id"]
    assert run(site, "echo second", job_id=job_id)["stdout"] == "second\n"
    assert [tasks.end(manager(site), tasks.TaskRequest(job_id=job_id), False)["changed"] for _try in "12"] == [
        True,
        False,
    ]


@pytest.mark.parametrize(
    "options", [{"user": None}, {"user": "nt authority\\System"}, {"environment": {"CCP_ISADMIN": 1}}]
)
def test_nothing_runs_as_root_without_admin(site, options):
    with pytest.raises(MusterError, match="set admin: true"):
        run(site, "true", **options)
    assert site.agent.seen == []


def test_the_listener_takes_only_its_own_tasks_report():
    reports = Reports(1, 2, "key", token="t")
    for path, key, job, task in (
        ("/x/ended", "key", 1, 2),
        ("/t/ended", "", 1, 2),
        ("/t/ended", "key", 9, 2),
        ("/t/ended", "key", 1, 9),
    ):
        assert not reports.take(path, key, {"JobId": job, "TaskInfo": {"TaskId": task, "ExitCode": 0}})
    assert reports.task is None
    assert reports.take("/t/output", "", {"Order": 1, "Eof": True})
    assert not reports.is_whole


def test_reporting_sends_only_what_is_asked_and_never_an_empty_address(site):
    counters = [Counter("\\Memory", metric_id=3)]
    set_reporting(manager(site), Reporting(metric_url="udp://x:1/a", counters=counters), dry_run=False)
    assert (site.agent.seen[1:], site.agent.counters) == (["metricconfig", "metric"], [("\\Memory", 3, 0)])
    with pytest.raises(MusterError, match="would stop hearing"):
        set_reporting(manager(site), Reporting(heartbeat_url=""), dry_run=False)


def test_a_busy_nodes_heartbeat_is_not_sent_away_from_its_head(site):
    site.head.add("N1", "Online")
    site.head.jobs[1] = {"node": "n1", "running": "N1"}
    asked = Reporting(heartbeat_url="https://{0}:443/beat")
    set_reporting(manager(site), asked, dry_run=False)
    with pytest.raises(MusterError, match="end the job that runs there"):
        set_reporting(manager(site), Reporting(heartbeat_url="https://127.0.0.2/beat"), dry_run=False)
    assert site.agent.config["HeartbeatUri"] == asked.heartbeat_url
    site.head.jobs.clear()
    assert set_reporting(manager(site), Reporting(heartbeat_url="https://127.0.0.2/beat"), dry_run=False)["changed"]


def test_a_restart_waits_for_a_task_that_the_head_does_not_know(site, tmp_path, monkeypatch):
    (tmp_path / "40").mkdir()
    (tmp_path / "40/cmdline").write_text("/bin/bash\0StartTask.sh\0/tmp/nodemanager_task_31_0.AbCdEf\0")
    (tmp_path / "hpcagent").touch()
    monkeypatch.setattr(processes, "PROC", tmp_path)
    monkeypatch.setattr(spec, "SERVICE_FILES", [tmp_path / "hpcagent"])
    monkeypatch.setattr(installing, "read_node_config", lambda: {"RegisterUri": "https://{0}/register"})
    monkeypatch.setattr(Connection, "resolve", lambda options: site.connection)
    shown = {"LoadState": "loaded", "ActiveState": "active", "SubState": "running", "UnitFileState": "enabled"}
    shown |= {"NeedDaemonReload": "no", "MainPID": "1"}
    runner = ScriptedRunner(systemctl=lambda *asked: "".join(f"{key}={value}\n" for key, value in shown.items()))
    with pytest.raises(MusterError, match=r"would kill the job \(task 31\)"):
        installing.converge_agent(HpcPackHost("n1", ["head"], "/srv", "", False, {}, 1), {}, runner, InstantClock())


def lifecycle(site, name, state):
    clock, transport = InstantClock(), Transport(replace(site.connection, port=unused_port()), len)
    nodes = HpcPackNodes(transport, lambda name: Asked(address="127.0.0.1"), state, clock)
    return converge(nodes, [name], Wanted(state), clock, wait=1, dry_run=False)


def test_a_node_that_never_registers_and_the_head_itself_are_refused(site):
    assert "has not registered with the head within 120 s" in lifecycle(site, "n9", "present")["failed_nodes"]["n9"]
    assert "never touches" in lifecycle(site, "head", "absent")["failed_nodes"]["head"]


def test_a_dead_node_is_removed_and_stays_out_when_it_registers_again(site):
    site.head.add("N1", "Online")
    assert lifecycle(site, "n1", "absent")["failed_nodes"] == {}
    site.head.add("N1")
    assert "was removed" in lifecycle(site, "n1", "present")["warnings"][0]


def test_the_next_head_is_tried_and_growth_is_rounded_up(site):
    site.head.jobs[1] = {"node": "n9"}
    heads = (f"127.0.0.1:{unused_port()}", *site.connection.heads)
    assert Head(Transport(replace(site.connection, heads=heads), len)).growth() == {
        "any": {"cores": 1, "nodes": 0, "sockets": 0}
    }


def test_a_5xx_is_final(site):
    site.agent.faults["peektaskoutput"] = Refusal(550, "filter said no")
    with pytest.raises(MusterError, match=r"execution filter .* filter said no"):
        manager(site).probe()
    assert len(site.agent.seen) == 1


@given(
    st.lists(
        st.none()
        | st.dictionaries(
            st.sampled_from(["Name", "NodeState", "Groups"]), st.none() | st.text(max_size=3) | st.lists(st.none())
        )
    )
)
def test_any_list_of_records_gives_statuses_by_lower_case_name(records):
    assert all(key == each.name.lower() and each.state for key, each in parse_statuses(records).items())
