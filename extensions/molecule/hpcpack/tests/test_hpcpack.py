"""The role, the playbooks and the modules, over real TLS against the stand-ins."""

import json

import pytest
from lab.hpcpack import offer_hpcpack

CONFIG = "/opt/hpcnodemanager/nodemanager.json"


@pytest.mark.builds
def test_site_yml_joins_two_nodes_that_were_never_open_and_a_second_run_changes_nothing(cluster):
    cluster.site().refused(
        "hpcpack_heads (", "hpcpack_certificate (", "hpcpack_authentication_key (", "hpcpack_installer ("
    )
    cluster.variables |= {**offer_hpcpack(cluster), "hpcpack_groups": ["gpu nodes"]}
    cluster.root("n2", "sed --in-place 's/^IS_NEWER = True/IS_NEWER = False/' /srv/installer/setup.py")
    assert cluster.site("--check").succeeded().changed == {"n1", "n2"}
    assert "s3cret" not in cluster.site("-vvv").succeeded().output
    assert cluster.site().succeeded().changed == set()
    for name, service in (("n1", "/etc/systemd/system/hpcagent.service"), ("n2", "/etc/init.d/hpcagent")):
        assert cluster.root(name, f"cat /var/log/hpcagent-starts; stat --format=%a {CONFIG}") == "with a key\n600"
        assert cluster.root(name, "find /etc/init.d /etc/systemd/system -type f -name 'hpcagent*'") == service
    info = cluster.module("hpcpack_info", host="n1", probe="n[1-2]")
    for name in ("n1", "n2"):
        assert info["nodes"][name]["state"] == "online"
        assert info["probes"][name]["reachable"]
    assert "gpu nodes" in info["nodes"]["n2"]["groups"]


def test_a_tasks_exit_code_and_100_kb_of_output_come_back(cluster):
    command = 'echo "$(id -un) $PWD $A"; seq 20000; exit 3'
    done = cluster.module(
        "hpcpack_task", host="n1", node="n2", user="LAB\\ann", command=command, chdir="/tmp", environment={"A": "$(x)"}
    )
    assert (done["failed"], done["rc"]) == (True, 3)
    assert done["stdout"] == "ann /tmp $(x)\n" + "".join(f"{number}\n" for number in range(1, 20001))


def test_a_change_waits_for_the_job_and_keeps_the_agents_own_settings(cluster, scheduler):
    assert cluster.module("hpcpack_reporting", host="n1", node="n2", metric_url="udp://head:9894/x")["changed"]
    assert cluster.root("n2", f"stat --format=%a {CONFIG}") == "600"
    job = scheduler.start_job("n2")
    variables = {"hpcpack_settings": {"LogLevel": 1}, "hpcpack_manage_hosts": True, "hpcpack_drain_timeout": 1}
    assert cluster.site(variables=variables).refused("would kill the job").failed == {"n2"}
    scheduler.finish_job("n2", job)
    cluster.variables |= {**variables, "hpcpack_drain_timeout": 60}
    cluster.site().succeeded()
    config = json.loads(cluster.root("n2", f"cat {CONFIG}"))
    assert (config["LogLevel"], config["MetricUri"], "HostsFileUri" in config) == (1, "udp://head:9894/x", True)
    assert all(map(scheduler.is_usable, ("n1", "n2")))


def test_the_day_two_playbooks_know_hpc_pack(cluster, scheduler):
    cluster.playbook("drain", nodes="n1", reason="firmware").succeeded()
    cluster.playbook("remove", nodes="n2").succeeded()
    rerun = cluster.site().succeeded()
    assert "n1 stays drained (muster: firmware)" in rerun.text
    assert "n2 was removed" in rerun.text
    assert rerun.changed == set()
    assert cluster.root("n2", "systemctl is-active hpcagent; true") == "inactive"
    cluster.playbook("resume", nodes="hpcpack_compute").succeeded()
    assert all(map(scheduler.is_usable, ("n1", "n2")))
    assert "Nothing is wrong" in cluster.playbook("doctor").succeeded().text
    cluster.root("n2", "systemctl stop hpcagent")
    cluster.playbook("doctor").refused("n2: The node manager of n2 cannot be reached", "needs: a start")
