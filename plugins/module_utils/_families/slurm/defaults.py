"""What a cluster gets where the admin says nothing."""

from __future__ import annotations

from ..._core.records import dataclass
from .record import Record
from .settings import Settings

STATE_FOLDER = "/var/spool/slurmctld"
SLURM_USER = "slurm"
JWT_KEY_FILE = "jwt_hs256.key"
TMP_FOLDER = "/tmp"
MAIL_PROGRAM = "/etc/muster/mail"
# For users. root and SlurmUser are not limited.
MOST_TOKEN_SECONDS = 8 * 3600
# A QOS outranks shares, and shares outrank waiting.
_WEIGHTS = {
    "PriorityWeightAge": 1000,
    "PriorityWeightAssoc": 10000,
    "PriorityWeightFairshare": 10000,
    "PriorityWeightPartition": 10000,
    "PriorityWeightQOS": 100000,
}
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
    lua: bool = True
    private_tmp: bool = True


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
    given = Settings(record.conf)
    has_database = given.over(_accounting(record)).get("AccountingStorageType").endswith("slurmdbd")
    if not record.defaults:
        return (_for_accounts(record) if has_database else Settings()).over(settings)
    has_dynamic_nodes = given.get("MaxNodeCount")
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
            # With ALL, `-p short,long` would be refused for a job that only one of them can run.
            EnforcePartLimits=None if record.has_accountless_jobs else "ANY",
            MailProg=MAIL_PROGRAM,
        ),
        _rebooting(given),
        _metrics(given, abilities),
        _accounting(record),
        _weights(given) if has_database else Settings(),
        _for_accounts(record) if has_database else Settings(),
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


def closes_http(given: Settings, abilities: Abilities) -> bool:
    """From 25.11 on, slurmctld and slurmd answer strangers' HTTP on their ports, and a request can lock the queue.

    A release that can be upgraded to one of those ignores the word, and so is closed from the upgrade's first moment.
    """
    is_removed = "CommunicationParameters" in given and not given.get("CommunicationParameters")
    return abilities.release >= (24, 5) and not given.get("MetricsType") and not is_removed


def _accounting(record: Record) -> Settings:
    if not record.database_address:
        return Settings()
    return Settings.of(
        AccountingStorageType="accounting_storage/slurmdbd",
        AccountingStorageHost=record.database_address,
        AccountingStoragePort=record.database_port,
    )


def _rebooting(given: Settings) -> Settings:
    """With reboot_from_controller, the controller would run the program, and so reboot itself."""
    if "reboot_from_controller" in given.get("SlurmctldParameters").lower():
        return Settings()
    # ResumeTimeout is also how long a reboot may take. Slurm's 60 s would mark most servers as down.
    timeout = None if given.get("ResumeProgram") else 1800
    return Settings.of(RebootProgram="/usr/bin/systemctl reboot", ResumeTimeout=timeout)


def _metrics(given: Settings, abilities: Abilities) -> Settings:
    """Else slurmctld's own metrics name the users and accounts to anyone who reaches its port."""
    is_open = "ignore_private_data" in given.get("MetricsParameters").lower()
    applies = given.get("MetricsType") and abilities.release >= (26, 5) and not is_open
    return Settings.of(MetricsAuthUsers="root" if applies else None)


def _weights(given: Settings) -> Settings:
    """An admin who sets any weight has a balance in mind, which gets only the weights that the accounts need."""
    has_own = any(key.lower().startswith("priorityweight") for key in given.as_dict())
    return Settings() if has_own else Settings.of(**_WEIGHTS)


def _for_accounts(record: Record) -> Settings:
    needs, given = record.needs, Settings(record.conf)
    preempts = needs.preemption and given.get("PreemptType", "preempt/qos") == "preempt/qos"
    is_off = given.get("PreemptMode").upper() == "OFF"
    return Settings.of(
        AccountingStorageEnforce=",".join(needs.enforce) or None,
        PriorityType="priority/multifactor" if needs.weights else None,
        **{name: _WEIGHTS[name] for name in needs.weights},
        PreemptType="preempt/qos" if preempts and not is_off else None,
        PreemptMode="REQUEUE" if preempts else None,
    )


def _topology_plugin(record: Record) -> str | None:
    lines = [Settings(line) for line in record.topology_conf]
    if not lines:
        return None
    return "topology/block" if any("BlockName" in line for line in lines) else "topology/tree"
