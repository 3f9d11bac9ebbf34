"""What a cluster gets where the admin says nothing."""

from __future__ import annotations

from dataclasses import dataclass

from .record import Record
from .settings import Settings

STATE_FOLDER = "/var/spool/slurmctld"
SLURM_USER = "slurm"
JWT_KEY_FILE = "jwt_hs256.key"
_CONFINEMENT = {
    True: {
        "ProctrackType": "proctrack/cgroup",
        "TaskPlugin": "task/cgroup,task/affinity",
        "JobAcctGatherType": "jobacct_gather/cgroup",
    },
    False: {
        "ProctrackType": "proctrack/linuxproc",
        "TaskPlugin": "task/none",
        "JobAcctGatherType": "jobacct_gather/linux",
    },
}


@dataclass(frozen=True)
class Abilities:
    """What the installed Slurm can do."""

    release: tuple[int, int]
    conf_dir: str = "/etc/slurm"
    jwt: bool = True


def paths_and_plugins(built_with: dict[str, str], *, confinement: bool, switched: bool, pmix: bool) -> dict[str, str]:
    """The default paths and plugins. A built cluster keeps those that it has, whatever a later release prefers."""
    preferred = {
        "SlurmUser": SLURM_USER,
        "AuthType": "auth/munge",
        "SlurmctldPort": "6817",
        "SlurmdPort": "6818",
        "StateSaveLocation": STATE_FOLDER,
        "SlurmdSpoolDir": "/var/spool/slurmd",
        "SlurmctldPidFile": "/run/slurmctld/slurmctld.pid",
        "SlurmdPidFile": "/run/slurmd.pid",
        "SlurmctldLogFile": "/var/log/slurm/slurmctld.log",
        "SlurmdLogFile": "/var/log/slurm/slurmd.log",
        "SchedulerType": "sched/backfill",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_Core_Memory",
        "PriorityType": "priority/multifactor",
        "MpiDefault": "pmix" if pmix else "none",
        **_CONFINEMENT[confinement],
    }
    return {**preferred, **built_with, **(_CONFINEMENT[confinement] if switched else {})}


def slurm_conf(record: Record, abilities: Abilities) -> Settings:
    hosts = [c.hostname if c.address == c.hostname else f"{c.hostname}({c.address})" for c in record.controllers]
    settings = Settings({"ClusterName": [record.cluster_name.lower()], "SlurmctldHost": hosts})
    if not record.defaults:
        return settings
    has_dynamic_nodes = Settings(record.conf).get("MaxNodeCount")
    for more in (
        Settings.of(**record.built_with),
        Settings.of(
            SrunPortRange="60001-63000",
            # A node that has rebooted takes jobs again by itself. A drain outlasts this.
            ReturnToService=2,
            # The login node's small locked-memory limit would break MPI over RDMA.
            PropagateResourceLimitsExcept="MEMLOCK",
            UnkillableStepTimeout=180,
            PrologFlags="Contain" if record.confinement else None,
            # Until 23.11, no message can be passed on by a dynamic node.
            TreeWidth=65533 if has_dynamic_nodes and abilities.release < (23, 11) else None,
            TopologyPlugin=_topology_plugin(record),
        ),
        _accounting(record),
    ):
        settings = more.over(settings)
    return settings


def cgroup_conf(record: Record, abilities: Abilities) -> Settings:
    if not record.defaults:
        return Settings()
    if record.confinement:
        return Settings.of(
            ConstrainCores="yes", ConstrainRAMSpace="yes", ConstrainSwapSpace="yes", ConstrainDevices="yes"
        )
    # slurmd sets up cgroups even when no plugin uses them, unless it is told not to.
    return Settings.of(CgroupPlugin="disabled" if abilities.release >= (24, 5) else None)


def _accounting(record: Record) -> Settings:
    if not record.database_address:
        return Settings()
    return Settings.of(
        AccountingStorageType="accounting_storage/slurmdbd",
        AccountingStorageHost=record.database_address,
        AccountingStoragePort=record.database_port,
    )


def _topology_plugin(record: Record) -> str | None:
    lines = [Settings(line) for line in record.topology_conf]
    if not lines:
        return None
    return "topology/block" if any("BlockName" in line for line in lines) else "topology/tree"
