"""The settings that describe nodes, in slurm.conf, cgroup.conf and gres.conf.

A harmless change of hardware goes to the free node, and a hostile one mostly to the busy node.
"""

from __future__ import annotations

from typing import Any

from .values_entry import MISSING, Entry, Value, conf, pair

_EIGHT_CPUS = {"CPUs": 8, "Boards": 1, "SocketsPerBoard": 1, "CoresPerSocket": 8, "ThreadsPerCore": 1}


def _shaped(key: str, value: int, on: str, **others: int | None) -> Value:
    """One figure of a node's processors, with the others that make it add up."""
    rest = {name: each for name, each in {**_EIGHT_CPUS, **others}.items() if name != key}
    return Value(value, {"node": rest}, on=on, shows="" if key == "SocketsPerBoard" else None)


def _geometry(key: str, value: int = 2, **others: int | None) -> Entry:
    return Entry(_shaped(key, value, "free", **others), _shaped(key, value, "busy", **others))


NODE: dict[str, Entry] = {
    "BcastAddr": pair(Value("<busy_address>"), Value("127.0.0.9", conf(CommunicationParameters="NoInAddrAny"))),
    "Boards": _geometry("Boards", CoresPerSocket=4),
    "CoreSpecCount": pair(1, 7, on="free"),
    "CoresPerSocket": _geometry("CoresPerSocket", SocketsPerBoard=4),
    "CpuBind": pair(Value("core", shows=""), Value("socket", shows="")),
    "CPUs": pair(Value(4, on="free", shows=""), Value(1, shows="")),
    "CpuSpecList": pair("0", "0-6", on="free"),
    "Features": pair(Value("fast,new", shows=""), Value("slow", shows="")),
    "Gres": pair(Value("gpu:lab:1", on="free"), "gpu:lab:1"),
    "MemSpecLimit": pair(100, 999),
    "NodeAddr": pair("<busy_address>", Value("<free_address>", watch=10)),
    "NodeHostname": pair(Value("<busy>"), Value("<free>", watch=10)),
    "NodeName": pair(
        Value("later", {"node": {"State": "FUTURE"}}),
        # A second name for the busy node's slurmd, which knows none of this node's jobs.
        Value("twin", {"node": {"NodeAddr": "<busy_address>"}}, watch=10),
    ),
    "Port": pair(Value(6818, shows=""), Value(6828, watch=10)),
    "Procs": pair(
        Value(4, {"node": {"CPUs": None}}, on="free", shows=""), Value(1, {"node": {"CPUs": None}}, shows="")
    ),
    "RealMemory": pair(900, 1),
    "Reason": pair(Value("noted", shows=""), Value("broken", {"node": {"State": "DOWN"}})),
    "RestrictedCoresPerGPU": pair(Value(0, on="free", shows=""), Value(4, shows="")),
    "Sockets": _geometry("Sockets", CoresPerSocket=4, Boards=None, SocketsPerBoard=None),
    "SocketsPerBoard": _geometry("SocketsPerBoard", 4, CoresPerSocket=2),
    "State": pair(Value("UNKNOWN", shows=""), "FUTURE"),
    "ThreadsPerCore": _geometry("ThreadsPerCore", CoresPerSocket=4),
    "TmpDisk": pair(10, 2000000000),
    "Weight": pair(10, 4294967293),
}


def _line(section: str, value: Any, on: str = "busy", **others: Any) -> Value:
    return Value(value, {section: others}, on=on, shows="")


DOWN_NODES: dict[str, Entry] = {
    "DownNodes": pair(_line("DownNodes", "<free>", State="UNKNOWN"), _line("DownNodes", "<busy>")),
    "Reason": pair(
        _line("DownNodes", "noted", DownNodes="<free>", State="UNKNOWN"),
        _line("DownNodes", "broken", DownNodes="<busy>"),
    ),
    "State": pair(_line("DownNodes", "UNKNOWN", DownNodes="<free>"), _line("DownNodes", "FUTURE", DownNodes="<busy>")),
}

FRONTEND: dict[str, Entry] = dict.fromkeys(
    ("AllowGroups", "AllowUsers", "DenyGroups", "DenyUsers", "FrontendAddr", "FrontendName", "Port", "Reason", "State"),
    Entry(None, None, "it needs a Slurm that was built with --enable-front-end"),
)

NODE_SET: dict[str, Entry] = {
    "Feature": pair(
        _line("NodeSet", "fast", NodeSet="some"),
        Value("slow", {"NodeSet": {"NodeSet": "some"}, "partition": {"Nodes": "some"}}, shows=""),
    ),
    "Nodes": pair(
        _line("NodeSet", "<free>", NodeSet="some"),
        Value("", {"NodeSet": {"NodeSet": "some"}, "partition": {"Nodes": "some"}}, shows=""),
    ),
    "NodeSet": pair(_line("NodeSet", "some", Nodes="<free>"), _line("NodeSet", "main", Nodes="nothing")),
}


def _cgroup(harmless: Any, hostile: Any, **others: Any) -> Entry:
    return pair(Value(harmless, shows=""), Value(hostile, {"cgroup.conf": others}, shows=""))


_CONFINED = {**conf(TaskPlugin="task/cgroup"), "cgroup.conf": {"CgroupPlugin": "autodetect", "ConstrainRAMSpace": True}}
# A container cannot write to the controllers. So slurmd reads these, and no limit is put on a job.
CGROUP: dict[str, Entry] = {
    "AllowedRAMSpace": pair(Value(110, shows=""), Value(1, _CONFINED, shows="")),
    "AllowedSwapSpace": _cgroup(10, 0, ConstrainSwapSpace=True, AllowedRAMSpace=1),
    "CgroupMountpoint": _cgroup("/sys/fs/cgroup", MISSING, CgroupPlugin="autodetect"),
    "CgroupPlugin": _cgroup("disabled", "cgroup/v1"),
    "ConstrainCores": _cgroup(True, True),
    "ConstrainDevices": _cgroup(True, True),
    "ConstrainRAMSpace": _cgroup(True, True),
    "ConstrainSwapSpace": _cgroup(True, True),
    "EnableControllers": _cgroup(True, True, CgroupPlugin="cgroup/v2"),
    "IgnoreSystemd": _cgroup(True, True, CgroupPlugin="cgroup/v2"),
    "IgnoreSystemdOnFailure": _cgroup(True, True, CgroupPlugin="cgroup/v2"),
    "MaxRAMPercent": pair(Value(98, shows=""), Value(1, _CONFINED, shows="")),
    "MaxSwapPercent": _cgroup(98, 0, ConstrainSwapSpace=True),
    "MemorySwappiness": _cgroup(10, 100, ConstrainSwapSpace=True),
    "MinRAMSpace": _cgroup(50, 0, ConstrainRAMSpace=True),
    "SignalChildrenProcesses": _cgroup(True, True),
    "SystemdTimeout": _cgroup(5000, 0, CgroupPlugin="cgroup/v2"),
}

_GPU = "/dev/sweep/gpu"
_GPUS = {"Name": "gpu", "Type": "lab", "File": f"{_GPU}[0-1]"}


def _gres(key: str, value: Any, on: str, **others: Any) -> Value:
    rest = {name: each for name, each in {**_GPUS, **others}.items() if name != key and each is not None}
    return _line("gres.conf", value, on, **rest)


def _one_gpu(key: str, value: Any, **others: Any) -> Value:
    """For a setting that describes a single device."""
    line = _gres(key, value, "free", **others)
    return Value(value, {**line.also, "node": {"Gres": "gpu:lab:1"}}, on="free", shows="")


# Under a job, any change of a node's devices is refused. So some hostile values go to the free node, to get further.
GRES: dict[str, Entry] = {
    "AutoDetect": pair(_gres("AutoDetect", "off", "free"), _gres("AutoDetect", "nvml", "free")),
    "Cores": pair(_gres("Cores", "0-7", "free"), _gres("Cores", "60-63", "free")),
    "Count": pair(_gres("Count", 2, "free"), _gres("Count", 1, "busy", File=f"{_GPU}0")),
    "File": pair(_gres("File", f"{_GPU}[0,1]", "free"), _gres("File", f"{MISSING}[0-1]", "free")),
    "Flags": pair(_gres("Flags", "nvidia_gpu_env", "busy"), _gres("Flags", "CountOnly", "busy", File=None, Count=2)),
    "Links": pair(_one_gpu("Links", "-1", File=f"{_GPU}0"), _gres("Links", "0,0,0", "free")),
    "MultipleFiles": pair(
        _one_gpu("MultipleFiles", f"{_GPU}[0-1]", File=None), _gres("MultipleFiles", f"{_GPU}[0-1]", "busy", File=None)
    ),
    "Name": pair(_gres("Name", "gpu", "free"), _gres("Name", "nothing", "busy")),
    "NodeName": pair(
        Value("<free>", {"options": {"shared_gres_conf": ["NodeName=<free> AutoDetect=off"]}}, shows=""),
        Value("<busy>", {"options": {"shared_gres_conf": [f"NodeName=<busy> Name=gpu File={MISSING}"]}}, shows=""),
    ),
    "Type": pair(
        Value("other", {**_gres("Type", "other", "free").also, "node": {"Gres": "gpu:other:2"}}, on="free", shows=""),
        _gres("Type", "other", "busy"),
    ),
}
