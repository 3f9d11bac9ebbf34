"""The cluster-wide settings of slurm.conf."""

from __future__ import annotations

from .values_entry import (
    FAIL,
    FOLDER,
    HANG,
    MISSING,
    OK,
    POWER_SAVING,
    PREEMPTION,
    TIME_LIMIT_PASS,
    Entry,
    Value,
    conf,
    pair,
)

_MUNGE = "/run/munge/munge.socket.2"
_PLUGINS, _ONLY_ON_THE_HEAD = "/usr/lib/x86_64-linux-gnu/slurm-wlm", "/var/spool/slurmctld"
_MOST = 4294967293
_RUNNING_JOBS = "running jobs would not outlive any other value"
_FOR_GOOD = "a built cluster keeps it for good"
_LOG_TO_FILE = conf(JobCompType="jobcomp/filetxt", JobCompLoc=f"{FOLDER}/jobs.log")
_LOG_TO_MYSQL = {"JobCompType": "jobcomp/mysql", "JobCompHost": "127.0.0.1", "JobCompPort": 9}
_HEALTH = conf(HealthCheckProgram=FAIL, HealthCheckInterval=2)
# With SlurmdTimeout at 30 s, slurmctld pings every 10 s, and slurmd then holds jobs against their memory.
_POLLED_MEMORY = {"JobAcctGatherParams": "OverMemoryKill", "SlurmdTimeout": 30}


def _power(harmless: object, hostile: object, key: str = "") -> Entry:
    return pair(harmless, hostile, conf(**{name: value for name, value in POWER_SAVING.items() if name != key}))


def _unseen(harmless: object, hostile: object) -> Entry:
    """A setting that `scontrol show config` leaves out."""
    return pair(Value(harmless, shows=""), Value(hostile, shows=""))


_ACCOUNTING = {
    "AccountingStorageBackupHost": pair("<head_address>", "<free_address>"),
    "AccountingStorageEnforce": pair(
        Value("associations,limits,qos,safe,nosteps", shows="nosteps"), Value("wckeys", watch=TIME_LIMIT_PASS, shows="")
    ),
    "AccountingStorageExternalHost": Entry(
        None, Value("127.0.0.1:9"), "a harmless value needs a second slurmdbd with a database of its own"
    ),
    "AccountingStorageHost": pair("localhost", "<free_address>"),
    "AccountingStorageParameters": pair("max_step_records=1000", f"SSL_CA={MISSING}"),
    "AccountingStoragePass": _unseen(_MUNGE, MISSING),
    "AccountingStoragePort": pair(6819, 9),
    "AccountingStorageTRES": pair(Value("license/lic", shows=""), Value("gres/nothing", shows="")),
    "AccountingStorageType": pair("accounting_storage/slurmdbd", Value("accounting_storage/none", shows="")),
    "AccountingStorageUser": _unseen("slurm", "nobody"),
    "AccountingStoreFlags": pair("job_comment", "job_env,job_script"),
    "AcctGatherEnergyType": pair(Value("acct_gather_energy/none", shows=""), "acct_gather_energy/ipmi"),
    "AcctGatherFilesystemType": pair(Value("acct_gather_filesystem/none", shows=""), "acct_gather_filesystem/lustre"),
    "AcctGatherInterconnectType": pair("acct_gather_interconnect/sysfs", "acct_gather_interconnect/ofed"),
    "AcctGatherNodeFreq": pair(300, Value(1, conf(AcctGatherEnergyType="acct_gather_energy/rapl"), watch=5)),
    "AcctGatherProfileType": pair(Value("acct_gather_profile/none", shows=""), "acct_gather_profile/hdf5"),
    "JobAcctGatherFrequency": pair("task=60", Value("task=0", conf(**_POLLED_MEMORY), watch=25)),
    "JobAcctGatherParams": pair("UsePss", Value("OverMemoryKill", conf(SlurmdTimeout=30), watch=25)),
    "JobAcctGatherType": pair(Value("jobacct_gather/none", not_applied=_RUNNING_JOBS), "jobacct_gather/cgroup"),
    "JobCompHost": pair("127.0.0.1", Value("<free_address>", conf(JobCompType="jobcomp/mysql"))),
    "JobCompLoc": pair(f"{FOLDER}/jobs.log", f"{MISSING}/jobs.log", conf(JobCompType="jobcomp/filetxt")),
    "JobCompParams": pair(Value("poll_interval=5", _LOG_TO_FILE), Value("topic=", conf(JobCompType="jobcomp/kafka"))),
    "JobCompPass": pair(Value("unused", shows=""), Value("wrong", conf(**_LOG_TO_MYSQL), shows="")),
    "JobCompPort": pair(3306, Value(9, conf(JobCompType="jobcomp/mysql", JobCompHost="127.0.0.1"))),
    "JobCompType": pair(Value("jobcomp/filetxt", conf(JobCompLoc=f"{FOLDER}/jobs.log")), "jobcomp/lua"),
    "JobCompUser": pair("slurm", Value("nobody", conf(**_LOG_TO_MYSQL))),
    "MaxDBDMsgs": pair(50000, Value(10000, conf(SlurmctldParameters="max_dbd_msg_action=exit"))),
    "TrackWCKey": pair(True, Value(True, conf(AccountingStorageEnforce="all"))),
}

_COMMUNICATION = {
    "AuthAltParameters": pair(Value("disable_token_creation", shows=""), Value(f"jwt_key={MISSING}", shows="")),
    "AuthAltTypes": pair("auth/jwt", Value("auth/slurm", shows="")),
    "AuthInfo": pair("cred_expire=300", f"socket={MISSING}"),
    "AuthType": pair(Value("auth/slurm", not_applied=_RUNNING_JOBS), "auth/none"),
    "BackupAddr": _unseen("<free_address>", "127.0.0.9"),
    "BackupController": _unseen("<free>", "<busy>"),
    "ClusterName": pair(Value("renamed", not_applied=_FOR_GOOD), "other"),
    "CommunicationParameters": pair(Value("keepalivetime=60", shows=""), Value("EnableIPv6,DisableIPv4", shows="")),
    "ControlAddr": _unseen("<head_address>", "<free_address>"),
    "ControlMachine": _unseen("<head>", "<free>"),
    "CredType": pair("cred/munge", "cred/none"),
    "FederationParameters": pair("fed_display", "nothing"),
    "HashPlugin": pair("hash/k12", Value("hash/sha3", watch=10)),
    "MessageTimeout": pair(20, 0),
    "SlurmctldAddr": pair("<head_address>", Value("127.0.0.1", watch=10)),
    "SlurmctldHost": pair(Value("<head>(<head_address>)", shows=""), Value("<head>(127.0.0.1)", watch=10, shows="")),
    "SlurmctldPort": pair(Value("6816-6817", not_applied=_RUNNING_JOBS), 6818),
    "SlurmctldTimeout": pair(300, Value(1, watch=5)),
    "SlurmdPort": pair(Value(6828, not_applied=_RUNNING_JOBS), 6817),
    "SlurmdTimeout": pair(600, Value(1, watch=15)),
    "SrunPortRange": pair("60001-62000", "60001-60006"),
    "TCPTimeout": pair(5, Value(0, watch=10)),
    "TreeWidth": pair(32, Value(1, watch=5)),
}

_DAEMONS = {
    "DataParserParameters": pair("v0.0.42", "v0.0.1"),
    "DebugFlags": pair("Backfill", "Agent,Protocol,TraceJobs"),
    "GroupUpdateForce": pair(0, Value(1, conf(GroupUpdateTime=1), watch=5)),
    "GroupUpdateTime": pair(300, Value(1, watch=5)),
    "LogTimeFormat": pair("rfc5424_ms", "thread_id"),
    "PluginDir": pair(f"{_PLUGINS}:{FOLDER}", f"{_PLUGINS}:{_ONLY_ON_THE_HEAD}"),
    "PlugStackConfig": pair("/dev/null", OK),
    "PrivateData": pair("usage", "jobs,nodes,partitions"),
    "ReconfigFlags": pair(Value("KeepPowerSaveSettings", shows=""), Value("KeepPartInfo", shows="")),
    "ReturnToService": pair(1, 0),
    "ScronParameters": pair("enable", "enable,explicit_scancel"),
    "SlurmctldDebug": pair("verbose", "quiet"),
    "SlurmctldLogFile": pair(f"{FOLDER}/slurmctld.log", f"{OK}/slurmctld.log"),
    "SlurmctldParameters": pair(
        Value("user_resv_delete", shows=""),
        Value("rl_enable,rl_bucket_size=1,rl_refill_rate=1,rl_refill_period=3600", watch=10, shows=""),
    ),
    "SlurmctldPidFile": pair("/run/slurmctld/other.pid", f"{MISSING}/slurmctld.pid"),
    "SlurmctldSyslogDebug": pair("error", "debug5"),
    "SlurmdDebug": pair("verbose", "quiet"),
    "SlurmdLogFile": pair(f"{FOLDER}/slurmd.log", f"{OK}/slurmd.log"),
    "SlurmdParameters": pair("allow_ecores", Value("l3cache_as_socket", watch=10)),
    "SlurmdPidFile": pair("/run/other-slurmd.pid", f"{MISSING}/slurmd.pid"),
    "SlurmdSpoolDir": pair(Value(f"{FOLDER}/spool", not_applied=_RUNNING_JOBS), f"{MISSING}/spool"),
    "SlurmdSyslogDebug": pair("error", "debug5"),
    "SlurmdUser": pair(Value("root", shows="root(0)"), Value("slurm", watch=10)),
    "SlurmSchedLogFile": pair(f"{FOLDER}/sched.log", f"{MISSING}/sched.log", conf(SlurmSchedLogLevel=1)),
    "SlurmSchedLogLevel": pair(
        Value(1, conf(SlurmSchedLogFile=f"{FOLDER}/sched.log")), Value(1, conf(SlurmSchedLogFile=FOLDER))
    ),
    "SlurmUser": pair(Value("root", not_applied=_FOR_GOOD), "nobody"),
    "StateSaveLocation": pair(Value(f"{FOLDER}/state", not_applied="the state moves only with an empty queue"), "/tmp"),
    "TmpFS": pair("/var/tmp", Value(MISSING, {"node": {"TmpDisk": 100}})),
}

_LAUNCHING = {
    "BatchStartTimeout": pair(30, Value(0, watch=15)),
    "BcastExclude": pair("/lib,/usr/lib", "none"),
    "BcastParameters": pair("Compression=lz4", f"DestDir={MISSING}"),
    "BurstBufferType": Entry(None, Value("burst_buffer/lua"), "a harmless value needs a burst buffer and its script"),
    "CliFilterPlugins": pair("cli_filter/user_defaults", "cli_filter/lua"),
    "CpuFreqDef": pair("Performance", "PowerSave"),
    "CpuFreqGovernors": pair("OnDemand,Performance", "PowerSave"),
    "EioTimeout": pair(120, 0),
    "GetEnvTimeout": pair(5, 0),
    "GpuFreqDef": pair("high", "1"),
    "InactiveLimit": pair(3600, Value(1, watch=15 + TIME_LIMIT_PASS)),
    "InteractiveStepOptions": pair(
        "--interactive --pty /bin/sh", MISSING, conf(LaunchParameters="use_interactive_step")
    ),
    "JobContainerType": pair(
        Value("job_container/none", shows=""), Value("job_container/tmpfs", conf(PrologFlags="Contain"))
    ),
    "JobFileAppend": pair(Value(1), 0),
    "JobRequeue": pair(0, 0),
    "JobSubmitPlugins": pair(Value("logging", shows=""), Value("require_timelimit", shows="")),
    "KillOnBadExit": pair(1, 1),
    "KillWait": pair(60, 0),
    "LaunchParameters": pair("test_exec", "slurmstepd_memlock_all"),
    "MaxStepCount": pair(50000, 1),
    "MaxTasksPerNode": pair(256, 1),
    "MpiDefault": pair("pmi2", "cray_shasta"),
    "MpiParams": pair("ports=20000-20999", "ports=6817-6818"),
    "NodeFeaturesPlugins": Entry(
        None, Value("node_features/knl_generic"), "a harmless value needs helpers.conf, or a Knights Landing processor"
    ),
    "ProctrackType": pair(Value("proctrack/pgid", not_applied=_RUNNING_JOBS), "proctrack/cgroup"),
    "PropagatePrioProcess": pair(1, 2),
    "PropagateResourceLimits": pair("CORE", "NONE", conf(PropagateResourceLimitsExcept=None)),
    "PropagateResourceLimitsExcept": pair("MEMLOCK,STACK", "ALL"),
    "SwitchParameters": pair("imex_channel_count=1024", Value("vnis=1-1", conf(SwitchType="switch/hpe_slingshot"))),
    "SwitchType": pair(Value("switch/none", shows=""), "switch/nvidia_imex"),
    "TaskPlugin": pair(Value("task/none", shows=""), "task/cgroup"),
    "TaskPluginParam": pair(Value("None", shows=""), Value("Sockets,Verbose", shows="")),
    "UnkillableStepTimeout": pair(300, 0),
    "UsePAM": pair(False, True),
    "VSizeFactor": pair(Value(400), Value(1, conf(**_POLLED_MEMORY), watch=25)),
    "WaitTime": pair(3600, Value(1, watch=5)),
    "X11Parameters": pair("home_xauthority", "nothing"),
}

_PROGRAMS = {
    "Epilog": pair(OK, FAIL),
    "EpilogMsgTime": pair(4000, 2000000000),
    "EpilogSlurmctld": pair(OK, FAIL),
    "HealthCheckInterval": pair(
        Value(300, conf(HealthCheckProgram=OK)), Value(1, conf(HealthCheckProgram=FAIL), watch=5)
    ),
    "HealthCheckNodeState": pair(Value("IDLE"), Value("ALLOC,MIXED", _HEALTH, watch=5)),
    # slurmd runs it before it registers, and gives it 60 s.
    "HealthCheckProgram": pair(OK, Value(HANG, conf(HealthCheckInterval=30), watch=65)),
    "MailDomain": pair("localhost", "<free>"),
    "MailProg": pair(OK, MISSING),
    "PrEpParameters": pair("unused", "script=none"),
    "PrEpPlugins": pair("prep/script", "prep/nothing"),
    "Prolog": pair(OK, FAIL),
    "PrologEpilogTimeout": pair(Value(600, conf(Prolog=OK)), Value(1, conf(Prolog=HANG), watch=5)),
    "PrologFlags": pair("Alloc", Value("RunInJob", conf(Prolog=OK), shows="")),
    "PrologSlurmctld": pair(OK, FAIL),
    "RebootProgram": pair(OK, MISSING),
    "ResvEpilog": pair(OK, MISSING),
    "ResvProlog": pair(OK, MISSING),
    "SlurmctldPrimaryOffProg": pair(OK, FAIL),
    "SlurmctldPrimaryOnProg": pair(OK, FAIL),
    "SrunEpilog": pair(OK, FAIL),
    "SrunProlog": pair(OK, FAIL),
    "TaskEpilog": pair(OK, FAIL),
    "TaskProlog": pair(OK, FAIL),
    "UnkillableStepProgram": pair(OK, MISSING),
}

_POWER = {
    "ResumeFailProgram": _power(OK, MISSING),
    "ResumeProgram": _power(OK, FAIL, "ResumeProgram"),
    "ResumeRate": _power(100, 1),
    "ResumeTimeout": pair(900, Value(1, conf(**POWER_SAVING), watch=15)),
    "SuspendExcNodes": _power("<busy>", "nothing"),
    "SuspendExcParts": _power("main", "nothing"),
    "SuspendExcStates": _power("DOWN", "CLOUD"),
    "SuspendProgram": _power(OK, FAIL, "SuspendProgram"),
    "SuspendRate": _power(30, 0),
    # The free node is spared, since nothing in the lab would bring it back.
    "SuspendTime": pair(
        Value(86400, conf(SuspendProgram=OK, ResumeProgram=OK)),
        Value(1, conf(SuspendProgram=OK, ResumeProgram=OK, SuspendExcNodes="<free>"), watch=15),
    ),
    "SuspendTimeout": _power(60, 1),
}

_LIMITS = {
    "AllowSpecResourcesUsage": pair(True, Value(True, {"node": {"CoreSpecCount": 7}})),
    "DefCpuPerGPU": _unseen(4, 64),
    "DefMemPerCPU": pair(50, 100000),
    "DefMemPerGPU": _unseen(50, 100000),
    "DefMemPerNode": pair(100, 100000),
    "DependencyParameters": pair("max_depend_depth=20", Value("kill_invalid_depend", watch=5)),
    "DisableRootJobs": pair(True, True),
    "EnforcePartLimits": pair("ALL", "NO"),
    "FirstJobId": pair(2, 67043327),
    "GresTypes": pair(Value("gpu,nic"), Value("nic", {"node": {"Gres": "nic:1"}}, shows="")),
    "Licenses": pair(Value("lic:4,other:2", shows=""), Value("lic:1", shows="")),
    "MaxArraySize": pair(2001, 2),
    "MaxBatchRequeue": pair(10, 0),
    "MaxJobCount": pair(20000, 3),
    "MaxJobId": pair(60000000, 3),
    "MaxMemPerCPU": pair(1000, 1),
    "MaxMemPerNode": pair(1000, 1),
    "MaxNodeCount": pair(16, 1),
    "MinJobAge": pair(600, Value(2, watch=5)),
    "OverTimeLimit": pair(5, Value(0, watch=TIME_LIMIT_PASS)),
    "RequeueExit": pair("99", "0-255"),
    "RequeueExitHold": pair("99", "0-255"),
    "ResvOverRun": pair(5, "UNLIMITED"),
}

_SCHEDULING = {
    "CompleteWait": pair(2, 65533),
    "FairShareDampeningFactor": pair(2, 0),
    "MCSParameters": pair("ondemand,ondemandselect", "enforced,select,privatedata", conf(MCSPlugin="mcs/user")),
    "MCSPlugin": pair("mcs/user", Value("mcs/group", conf(MCSParameters="enforced,select:root"))),
    "PreemptExemptTime": pair(Value("00:10:00", conf(**PREEMPTION)), Value("00:00:01", conf(**PREEMPTION))),
    "PreemptMode": pair(
        "OFF", Value("SUSPEND,GANG", conf(PreemptType="preempt/partition_prio"), watch=10, shows="GANG,SUSPEND")
    ),
    "PreemptParameters": pair("youngest_first", "reclaim_licenses,min_exempt_priority=4000000000", conf(**PREEMPTION)),
    "PreemptType": pair(
        Value("preempt/partition_prio", conf(PreemptMode="REQUEUE")),
        # Jobs of one QOS may then preempt each other.
        Value("preempt/qos", conf(PreemptMode="CANCEL,WITHIN"), watch=10, declared=True),
    ),
    "PriorityCalcPeriod": pair(Value("10", shows="00:10:00"), Value("35000", shows="")),
    "PriorityDecayHalfLife": pair(
        Value("14-0", shows="14-00:00:00"), Value("0", conf(PriorityUsageResetPeriod="NONE"), shows="00:00:00")
    ),
    "PriorityFavorSmall": pair(True, Value(True, conf(PriorityWeightJobSize=_MOST))),
    "PriorityFlags": pair("CALCULATE_RUNNING", Value("NO_NORMAL_ALL", shows="")),
    "PriorityMaxAge": pair(Value("14-0", shows="14-00:00:00"), Value("0", shows="00:00:00")),
    "PriorityParameters": pair("unused", "nothing=0"),
    "PrioritySiteFactorParameters": _unseen("unused", "nothing=0"),
    "PrioritySiteFactorPlugin": pair(Value("site_factor/none", shows=""), "site_factor/nothing"),
    "PriorityType": pair("priority/multifactor", "priority/basic"),
    "PriorityUsageResetPeriod": pair("MONTHLY", "NOW"),
    **{
        f"PriorityWeight{factor}": pair(2000, _MOST)
        for factor in ("Age", "Assoc", "Fairshare", "JobSize", "Partition", "QOS")
    },
    "PriorityWeightTRES": pair("CPU=1000", "CPU=-2000000000"),
    "SchedulerParameters": pair("bf_continue", Value("sched_interval=-1,bf_interval=-1", watch=5)),
    "SchedulerTimeSlice": pair(Value(60, conf(PreemptMode="GANG")), Value(5, conf(PreemptMode="GANG"), watch=12)),
    "SchedulerType": pair(
        "sched/builtin", Value("sched/builtin", conf(SchedulerParameters="sched_interval=-1"), watch=5)
    ),
    "SelectType": pair(
        Value("select/linear", conf(SelectTypeParameters="CR_Memory"), not_applied="Slurm would forget every job"),
        Value("select/linear", conf(SelectTypeParameters=None)),
    ),
    "SelectTypeParameters": pair(Value("CR_Core_Memory,CR_LLN", shows=""), "CR_Socket"),
    "TopologyParam": pair("TopoOptional", "RouteTree"),
    "TopologyPlugin": pair(
        Value("topology/tree", {"options": {"topology_conf": ["SwitchName=top Nodes=<busy>,<free>"]}}),
        # No switch leads to the busy node.
        Value("topology/tree", {"options": {"topology_conf": ["SwitchName=top Nodes=<free>"]}}, watch=5),
    ),
}

SETTINGS: dict[str, Entry] = {
    **_ACCOUNTING,
    **_COMMUNICATION,
    **_DAEMONS,
    **_LAUNCHING,
    **_PROGRAMS,
    **_POWER,
    **_LIMITS,
    **_SCHEDULING,
}
