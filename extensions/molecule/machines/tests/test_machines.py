"""From installed machines, with firewalls and without DNS, to a user's job."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from lab.cluster import eventually
from lab.people import Visitor, keep_the_labs_key_for_admin

FIREWALLS = {
    "firewalld": "systemctl start firewalld && firewall-cmd --state",
    "ufw": "sed -i s/IPV6=yes/IPV6=no/ /etc/default/ufw; ufw logging off; ufw allow 22/tcp && ufw --force enable",
}
PORT = "python3 -c \"import socket; socket.create_connection(('{}', {}), 3)\""


def as_installed(cluster, host, firewall):
    keep_the_labs_key_for_admin(cluster, host)
    # It cannot start in an unprivileged container. firewalld then takes orders from root alone.
    cluster.root(host, "systemctl mask polkit")
    cluster.root(
        host, f"apt-get update -qq && apt-get install -qq --no-install-recommends {firewall} && {FIREWALLS[firewall]}"
    )
    cluster.put(host, "/etc/resolv.conf", "nameserver 127.0.0.1\n")


@pytest.fixture(scope="module", name="ann")
def declared_user(cluster):
    ann = Visitor(cluster, "ann")
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda host: as_installed(cluster, host, "firewalld"), ("head", "c01")))
    cluster.variables |= {
        "cluster_home": False,
        "cluster_groups": {"lab": None},
        "cluster_users": {"ann": {"ssh_keys": [ann.public_key], "groups": ["lab", "sudo"], "account": "biology"}},
        "slurm_conf": {"PrivateData": "usage"},
        "slurm_partitions": {"batch": {"MaxTime": "1-00:00:00"}},
    }
    return ann


@pytest.mark.usefixtures("ann")
def test_a_taken_id_a_full_home_and_a_missing_storage_host_stop_the_run_before_any_change(cluster):
    taken = cluster.site(variables={"cluster_users": {"bob": {"uid": 1001}}}).refused(
        "1001, which researcher has on c01"
    )
    full = cluster.site(variables={"cluster_home": True}).refused(
        "/home on c01 holds researcher, which the mount would hide"
    )
    cluster.root("head", "mv /home/researcher /srv")
    down = cluster.site("--limit=c01", variables={"cluster_home": True}).refused("head is down or not in this run")
    assert taken.changed | full.changed | down.changed == set()


def test_a_declared_user_logs_in_and_runs_a_job_and_a_second_run_changes_nothing(cluster, ann):
    cluster.site().succeeded()
    assert ann.runs("head", "srun --mem=50 sh -c 'hostname; id -Gn; echo $SLURM_JOB_ACCOUNT'").split() == [
        "c01",
        "ann",
        "sudo",
        "muster-users",
        "lab",
        "biology",
    ]
    rerun = cluster.site("-vvv").succeeded()
    assert (rerun.changed, rerun.module_calls("c01")) == (set(), 1)


def everything(cluster):
    files = "/etc /usr/local/bin /var/lib/muster /var/spool/slurmctld/muster /home/*/.ssh"
    look = f"find {files} -type f -exec sha256sum {{}} + 2>/dev/null | sort; "
    # firewalld brings logind, which lists each SSH login as a scope.
    look += "systemctl list-unit-files --type=service,socket,timer,path,mount"
    dump = "sacctmgr -i dump cluster file=/tmp/dump > /dev/null && cat /tmp/dump"
    return (
        {f"{name}: {line}" for name in cluster.lab.hosts for line in cluster.root(name, look).splitlines()},
        cluster.start_times(),
        cluster.root("head", dump),
    )


def test_a_run_with_another_clusters_variables_or_with_none_changes_nothing(cluster, ann):
    theirs = {
        "cluster_users": {"stranger": {"groups": ["sudo"]}},
        "slurm_dbd_conf": {"PurgeJobAfter": "1days"},
        "slurm_conf": {"KillWait": 5},
        "slurm_prune_nodes": True,
        "hostname_hosts_file": True,
    }
    forgotten = dict.fromkeys(("cluster_users", "cluster_groups", "slurm_conf", "slurm_partitions"))
    before = everything(cluster)

    cluster.site(variables={**theirs, "slurm_cluster_name": "theirs"}).refused("ClusterName would change")
    # Two clusters may both have the default name.
    alike = {**theirs, "slurm_partitions": {"cpu": {}}, "cluster_users": {"stranger": {"shell": "/bin/tcsh"}}}
    cluster.site(variables=alike).refused(
        "mass removal", "users (ann)", "c01,head lacks /bin/tcsh, the shell of stranger"
    )
    cluster.site(variables=forgotten).refused("1 of 1 partitions (batch); 1 of 1 settings (privatedata)")

    after = everything(cluster)
    assert after[0] ^ before[0] == set()
    assert after == before
    assert "ann" in before[2]
    assert ann.runs("head", "id -un") == "ann"


def test_a_host_added_later_has_the_same_ids_and_only_then_gets_through_the_firewall(cluster, ann):
    """The same run takes back a group that is no longer declared, and leaves one that was given by hand."""
    cluster.root("head", "gpasswd --add ann video")
    cluster.variables["cluster_users"]["ann"]["groups"] = ["lab"]
    cluster.lab.add(
        "trixie",
        {
            "c02": {
                "groups": ["slurm_compute", "cluster_base"],
                "shared": "/home",
                "firewall": True,
                "preinstalled": "node",
            }
        },
    )
    as_installed(cluster, "c02", "ufw")
    reach = PORT.format(cluster.lab.hosts["head"]["address"], 6817)
    assert cluster.lab.ssh("c02", reach).returncode
    cluster.site().succeeded()
    ids = "id -u; getent group lab"
    assert ann.runs("head", f"srun --mem=50 --nodelist=c02 sh -c '{ids}'") == ann.runs("head", ids)
    assert "6818/tcp" in cluster.root("c02", "ufw status")
    assert set(cluster.root("head", "id -Gn ann").split()) == {"ann", "lab", "muster-users", "video"}
    assert "sudo" not in cluster.root("c01", "id -Gn ann")


def reaches(cluster, source, target, port):
    return not cluster.lab.ssh(source, PORT.format(cluster.lab.hosts[target]["address"], port)).returncode


def test_compute_nodes_accept_each_other_on_any_port_and_nobody_else(cluster):
    for node in ("c01", "c02"):
        cluster.root(node, "systemd-run python3 -m http.server 40404")
    eventually(lambda: reaches(cluster, "c01", "c02", 40404) and reaches(cluster, "c02", "c01", 40404))
    assert not reaches(cluster, "head", "c01", 40404)


def test_a_removed_node_keeps_no_key_daemon_or_rule_and_is_brought_back(cluster, ann):
    def rules():
        on_head = cluster.root("head", "firewall-cmd --list-rich-rules; firewall-cmd --permanent --list-rich-rules")
        return on_head, cluster.root("c02", "ufw status")

    assert "c02" in cluster.playbook("remove", nodes="c02").succeeded().summary

    c02 = cluster.host("c02")
    assert [c02.file("/etc/munge/munge.key").exists, *(c02.service(n).is_running for n in ("munge", "slurmd"))] == [
        False
    ] * 3
    assert ("muster" in rules()[1], "22/tcp" in rules()[1]) == (False, True)
    assert [reaches(cluster, "c02", *each) for each in (("head", 6817), ("c01", 40404))] == [False, False]
    assert ann.runs("head", "srun --mem=50 hostname") == "c01"
    assert cluster.site().succeeded().changed == set()

    assert "Run site.yml" in cluster.playbook("resume", nodes="c02").succeeded().summary
    cluster.site().succeeded()

    assert ann.runs("head", "srun --mem=50 --nodelist=c02 hostname") == "c02"
    assert reaches(cluster, "c01", "c02", 40404)


def test_doctor_names_a_blocked_port_and_taking_a_user_out_locks_the_login_and_keeps_the_files(cluster, ann):
    cluster.root(
        "c01", "firewall-cmd --list-rich-rules | grep 6818 | xargs -d '\\n' -n1 firewall-cmd --remove-rich-rule"
    )
    cluster.root("head", "sacctmgr -i delete user ann; echo PurgeJobAfter=1days >> /etc/slurm/slurmdbd.conf")
    report = cluster.playbook("doctor").refused(
        "c01: firewalld blocks port 6818/tcp from",
        "slurmdbd.conf differs from the inventory: it has PurgeJobAfter=1days",
        "The accounts differ from the inventory, by: add user ann",
    )
    cluster.root("head", "sacctmgr -i add user ann Account=biology")
    assert "c02: ufw" not in report.text
    ann.runs("head", "echo mine > notes")
    cluster.site(variables={"cluster_users": {}}).succeeded()
    assert (ann.tries("head", "true").returncode != 0, cluster.root("head", "cat ~ann/notes")) == (True, "mine")
    assert "This user has left" in cluster.host("head").run("cd /tmp; runuser -u ann -- sbatch --wrap true").stderr
    assert ann.public_key.split()[1] not in cluster.root("head", "cat ~ann/.ssh/authorized_keys")
    assert cluster.root("head", "getent group lab | cut -d: -f4; sacctmgr -nP show association user=ann") == ""
    cluster.site("--limit=head").succeeded()
    eventually(lambda: ann.tries("head", "srun --mem=50 --nodelist=c01 true").returncode == 0)
