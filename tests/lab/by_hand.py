"""A Slurm cluster as an admin sets one up from Debian's packages, with nothing of Muster's."""

import base64
import secrets
from concurrent.futures import ThreadPoolExecutor

from .cluster import eventually

DAEMONS = {"head": "slurmctld slurmdbd mariadb", "login1": "", "c01": "slurmd", "c02": "slurmd"}
SLURM_CONF = """\
# The physics cluster
ClusterName=cluster
slurmctldhost=head
SlurmUser=slurm
StateSaveLocation=/shared/state
SlurmdSpoolDir=/var/spool/slurmd
SlurmctldPidFile=/run/slurmctld/slurmctld.pid
SlurmctldLogFile=/var/log/slurm/slurmctld.log
AuthType=auth/munge
SlurmctldPort=6817
SlurmdPort=6818
PROCTRACKTYPE=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/linux
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=bf_continue,\\
bf_window=2880   # two days
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=head
include nodes.conf
PartitionName=DEFAULT MaxTime=12:00:00
PartitionName=batch Nodes=c[01-02] Default=yes
"""
SLURMDBD_CONF = """\
DbdHost=head
SlurmUser=slurm
StorageType=accounting_storage/mysql
StorageUser=slurm
StoragePass=typed-by-hand-long-ago
PidFile=/run/slurmdbd/slurmdbd.pid
"""
DATABASE = (
    "CREATE DATABASE slurm_acct_db; "
    "GRANT ALL ON slurm_acct_db.* TO slurm@localhost IDENTIFIED BY 'typed-by-hand-long-ago'"
)


def build_by_hand(cluster):
    """The hosts have their packages."""

    def configure(name):
        cluster.root(name, f"echo {key} | base64 -d | install -o munge -m 600 /dev/stdin /etc/munge/munge.key")
        cluster.root(name, f"systemctl enable munge {DAEMONS[name]} && systemctl start munge")
        cluster.put(name, "/etc/slurm/slurm.conf", SLURM_CONF)
        cluster.put(
            name, "/etc/slurm/nodes.conf", f"NodeName=DEFAULT {processors} RealMemory=1000\nNodeName=c[01-02]\n"
        )
        cluster.put(name, "/etc/slurm/cgroup.conf", "CgroupPlugin=disabled\n")

    key = base64.b64encode(secrets.token_bytes(128)).decode()
    processors = " ".join(cluster.root("c01", "slurmd -C").split()[1:6])
    with ThreadPoolExecutor() as pool:
        list(pool.map(configure, DAEMONS))
    cluster.put("head", "/etc/slurm/slurmdbd.conf", SLURMDBD_CONF, "600")
    cluster.root("head", "chown slurm: /etc/slurm/slurmdbd.conf && install -d -o slurm /shared/state")
    cluster.root("head", f'systemctl start mariadb && mariadb -e "{DATABASE}" && systemctl start slurmdbd')
    eventually(lambda: cluster.host("head").run("sacctmgr show cluster").succeeded)
    cluster.root("head", "systemctl start slurmctld")
    for name in ("c01", "c02"):
        cluster.root(name, "systemctl start slurmd")
