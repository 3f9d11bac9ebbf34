"""From no node to a job, with no host file."""

import yaml
from ansible_collections.muster.hpc.plugins.modules import cyclecloud_blob
from lab.cluster import eventually

NAMES = {"vm1": "lab-scheduler", "vm2": "lab-big-hpc-1", "vm3": "lab-big-hpc-2"}


def hostnames(cluster):
    return {vm: cluster.root(vm, "hostname") for vm in NAMES}


def test_nodes_are_created_and_boot_under_their_addresses(azure, cluster):
    tasks = [
        {"muster.hpc.cyclecloud_node": {"names": "scheduler", "nodearray": "scheduler", "wait": False}},
        {"muster.hpc.cyclecloud_node": {"nodearray": "Big_HPC", "count": 2, "poll_interval": 1}},
    ]
    assert azure.play("localhost", tasks).succeeded().changed
    assert all(name.startswith("ip-") for name in hostnames(cluster).values())


def test_check_mode_shows_the_renames_and_makes_none(azure, cluster):
    run = azure.site("--check", "--diff")
    assert "+lab-big-hpc-1" in run.succeeded().output
    assert "+Provisioning.MonitorHostName=y" in run.output
    assert all(name.startswith("ip-") for name in hostnames(cluster).values())


def test_site_yml_renames_registers_and_joins_and_a_hidden_name_fails_its_node_alone(azure, cluster):
    cluster.root("vm2", "touch /etc/lose-a-publish")
    cluster.root("vm3", "echo 127.0.1.1 lab-big-hpc-2 >> /etc/hosts")

    run = azure.site("-vvv").refused("line 3 of /etc/hosts (127.0.1.1 lab-big-hpc-2) hides that")

    assert run.failed == {"Big_HPC-2"}
    assert not run.hosts_with("unreachable")
    assert "s3cret" not in run.output
    assert not cluster.host("vm2").file("/etc/lose-a-publish").exists
    assert cluster.user("sinfo --noheader --format='%N %T'", name="vm1") == "Big_HPC-1 idle"


def test_a_node_behind_systemd_resolved_joins_and_a_job_runs_on_both(azure, cluster):
    """Its stub answers for the host's own name at once, while the first publish is lost."""
    cluster.put(
        "vm3", "/etc/systemd/resolved.conf.d/azure.conf", f"[Resolve]\nDNS={azure.address}\nDomains=cloud.internal\n"
    )
    cluster.root(
        "vm3",
        """set -e; sed -i /127.0.1.1/d /etc/hosts; touch /etc/lose-a-publish; umount /etc/resolv.conf
        apt-get update -qq; apt-get install -qq --no-install-recommends systemd-resolved
        systemctl restart systemd-resolved; grep 127.0.0.53 /etc/resolv.conf""",
    )

    azure.site().succeeded()

    assert hostnames(cluster) == NAMES
    assert cluster.root("vm1", "getent hosts lab-big-hpc-2").split()[0] == cluster.lab.hosts["vm3"]["address"]
    assert sorted(cluster.user("srun -N2 hostname", name="vm1").split()) == ["lab-big-hpc-1", "lab-big-hpc-2"]
    read = "srun -N1 sh -c 'cat /opt/cycle/jetpack/config/*.json 2>&1; true'"
    assert cluster.user(read, name="vm1").count("Permission denied") == 2


def test_a_second_run_changes_nothing(azure, cluster):
    started = "systemctl show -P ActiveEnterTimestampMonotonic walinuxagent"
    before = [cluster.root(vm, started) for vm in NAMES]
    assert azure.site().succeeded().changed == set()
    assert [cluster.root(vm, started) for vm in NAMES] == before


def test_a_node_that_cyclecloud_knows_by_another_name_does_not_get_to_slurm(azure, cluster):
    python = "/opt/cycle/jetpack/system/embedded/bin/python"
    report = f"{python} -c 'from jetpack import converge; converge._send_installation_status(0)'"
    cluster.root("vm2", f"systemctl stop walinuxagent; hostname stale; {report}; hostname {NAMES['vm2']}")
    cluster.root("vm2", f"mv {python} {python}.away")
    eventually(lambda: "stale" in azure.play("localhost", [{"muster.hpc.cyclecloud_node_info": {}}], "-v").output)

    run = azure.site("--limit", "Big_HPC-1", "-e", "hostname_wait_timeout=3")

    run.refused("Big_HPC-1 is known to CycleCloud as stale, not lab-big-hpc-1")
    assert "Join Slurm's nodes]" not in run.output
    cluster.root("vm2", f"mv {python}.away {python}")
    azure.site("--limit", "Big_HPC-1").succeeded()


def test_a_node_uses_its_own_configuration_and_its_jetpack(azure, cluster):
    cluster.put("vm2", "/srv/locker/site/tools.tar.gz", "tools")
    tasks = [
        {"ansible.builtin.apt": {"name": "python3-requests"}},
        {
            "muster.hpc.cyclecloud_node_info": {"wait_for": "hostname"},
            "register": "seen",
        },
        {"ansible.builtin.assert": {"that": "seen.nodes.scheduler.hostname == 'lab-scheduler'"}},
        *yaml.safe_load(cyclecloud_blob.EXAMPLES),
    ]
    assert "s3cret" not in azure.play("Big_HPC-1", tasks, "-vvv").succeeded().output
    assert cluster.host("vm2").file("/opt/site/tools.tar.gz").content_string == "tools"
