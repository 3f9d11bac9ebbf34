"""The settings of a partition. All jobs are in `main`, on the busy node, and `spare` has the free one."""

from __future__ import annotations

from .values_entry import POWER_SAVING, PREEMPTION, TIME_LIMIT_PASS, Entry, Value, conf, pair

_PREEMPTS = conf(**PREEMPTION)
_SAVES_POWER = conf(**POWER_SAVING)

PARTITION: dict[str, Entry] = {
    "AllocNodes": pair("<head>,<busy>,<free>", "<free>"),
    "AllowAccounts": pair("chemistry,physics,root", "physics"),
    "AllowGroups": pair("alice,bob,root", "root"),
    "AllowQos": pair("normal", "other"),
    "Alternate": pair("spare", Value("main", {"partition": {"State": "DRAIN"}})),
    "CpuBind": pair(Value("core", shows=""), Value("socket", shows="")),
    "Default": pair(True, False),
    "DefaultTime": pair("01:00:00", Value("9-00:00:00", {"partition": {"MaxTime": "3-00:00:00"}})),
    "DefCpuPerGPU": pair(Value(4, shows=""), Value(64, shows="")),
    "DefMemPerCPU": pair(50, 100000),
    "DefMemPerGPU": pair(Value(50, shows=""), Value(100000, shows="")),
    "DefMemPerNode": pair(100, 100000),
    "DenyAccounts": pair(Value("physics", on="spare"), "physics,chemistry"),
    "DenyQos": pair(Value("normal", on="spare"), "normal"),
    "DisableRootJobs": pair(True, True, on="spare"),
    "ExclusiveTopo": pair(True, True, on="spare"),
    "ExclusiveUser": pair(True, True, on="spare"),
    "GraceTime": pair(120, 0, _PREEMPTS),
    "Hidden": pair(True, True, on="spare"),
    "LLN": pair(True, True, on="spare"),
    "MaxCPUsPerNode": pair(8, 1),
    "MaxCPUsPerSocket": pair(8, 0),
    "MaxMemPerCPU": pair(1000, 1),
    "MaxMemPerNode": pair(1000, 1),
    "MaxNodes": pair(4, 0),
    "MaxTime": pair("7-00:00:00", Value("00:01:00", watch=TIME_LIMIT_PASS)),
    "MinNodes": pair(1, 2),
    "Nodes": pair(Value("<busy>,<free>", on="spare", shows=""), Value("", shows="")),
    "OverSubscribe": pair("YES:2", Value("FORCE:4", conf(PreemptMode="GANG", SchedulerTimeSlice=5), watch=12)),
    "OverTimeLimit": pair(5, Value(0, watch=TIME_LIMIT_PASS)),
    "PartitionName": pair(
        Value("extra", {"partition": {"Nodes": "<free>"}}), Value("empty", {"partition": {"Default": True}})
    ),
    "PowerDownOnIdle": Entry(
        Value(True, _SAVES_POWER, shows=""), None, "once a job has ended, the node must boot, which a container cannot"
    ),
    "PreemptMode": pair("OFF", "CANCEL", _PREEMPTS),
    "PriorityJobFactor": pair(2, 0),
    "PriorityTier": pair(
        2,
        # The spare partition then outranks the jobs on the busy node.
        Value(10, {**_PREEMPTS, "partition": {"Nodes": "<busy>,<free>"}}, watch=10, on="spare", declared=True),
    ),
    "QOS": pair("other", "short"),
    "ReqResv": pair(True, True, on="spare"),
    "ResumeTimeout": pair(Value(900, _SAVES_POWER, shows=""), Value(1, _SAVES_POWER, watch=15, shows="")),
    "RootOnly": pair(True, True, on="spare"),
    "SelectTypeParameters": pair("CR_Core_Memory", "CR_Socket"),
    "Shared": pair(Value("NO", shows=""), Value("EXCLUSIVE", shows="")),
    "State": pair(Value("DRAIN", on="spare"), "DOWN"),
    "SuspendTime": pair(Value(86400, _SAVES_POWER, shows=""), Value(1, _SAVES_POWER, watch=15, shows="")),
    "SuspendTimeout": pair(Value(60, _SAVES_POWER, shows=""), Value(1, _SAVES_POWER, shows="")),
    "TRESBillingWeights": pair("CPU=1.0,Mem=0.25G", "GRES/nothing=1"),
}
