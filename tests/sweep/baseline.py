"""The configuration that every trial starts from, and a trial's value laid over it."""

import copy
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

FOLDER = Path("/opt/sweep")
CONF_DIR = Path("/etc/slurm")
# The sections of slurm.conf whose lines are given under `conf`, with the key that starts such a line.
LEADING = {"DownNodes": "DownNodes", "NodeSet": "NodeSet", "frontend": "FrontendName", "PowerAction": "PowerAction"}
SECTIONS = ("slurm.conf", "node", "partition", "cgroup.conf", "gres.conf", *LEADING)


@dataclass(frozen=True)
class Site:
    """One cluster. Its head is the busy node too, so that the judge sees the jobs' processes."""

    busy: str
    free: str
    busy_address: str
    free_address: str
    cluster: str
    memory_mb: int

    def filled(self, value):
        names = {**asdict(self), "head": self.busy, "head_address": self.busy_address}
        return json.loads(re.sub(r"<(\w+)>", lambda found: str(names.get(found[1], found[0])), json.dumps(value)))

    def node(self, on):
        return self.busy if on == "busy" else self.free


def partition(on):
    return "main" if on == "busy" else "spare"


def options(site):
    """For `configure`. They state everything, so that a call with them unsets what a trial has set."""
    hardware = {"boards": 1, "sockets_per_board": 2, "cores_per_socket": 4, "threads_per_core": 1, "cpus": 8}
    node = {
        "hardware": {**hardware, "memory_mb": site.memory_mb},
        "accept_hardware": True,
        "gpus": [{"file": f"/dev/sweep/gpu{number}", "type": "lab"} for number in range(2)],
        "conf": {"RealMemory": 1000, "Features": "fast"},
    }
    return {
        "exclusive": True,
        "conf": {"Licenses": "lic:4", "SchedulerParameters": "batch_sched_delay=0", "MpiDefault": "none"},
        "nodes": {name: copy.deepcopy(node) for name in (site.busy, site.free)},
        "partitions": {"main": {"hosts": site.busy, "Default": True}, "spare": {"hosts": site.free}},
        "needs": {"enforce": ["associations", "limits", "qos", "safe"]},
        "cgroup_conf": {},
        **{name: [] for name in ("topology_conf", "plugstack_conf", "shared_gres_conf", "qos")},
        "job_submit_lua": "",
        "configless": True,
        "confinement": False,
        "pmix": False,
        "timeout": 60,
    }


def changes_of(section, setting, value):
    """The setting with its companions, by section."""
    return {**value["also"], section: {**value["also"].get(section, {}), setting: value["value"]}}


def options_with(site, changes, on="busy"):
    asked = options(site)
    for section, settings in changes.items():
        settings = dict(settings)
        if section == "options":
            asked.update(settings)
        elif section in ("slurm.conf", "cgroup.conf"):
            asked["conf" if section == "slurm.conf" else "cgroup_conf"].update(settings)
        elif section == "node" and "NodeName" not in settings:
            asked["nodes"][site.node(on)]["conf"].update(settings)
        elif section == "partition":
            _change_partition(asked["partitions"], settings.pop("PartitionName", partition(on)), settings)
        elif section == "gres.conf" and "NodeName" in settings:
            asked["shared_gres_conf"] = [line("NodeName", settings)]
        elif section == "gres.conf":
            asked["nodes"][site.node(on)]["gres_conf"] = [settings]
        else:
            key, rest = line(leading_key(section), settings).split("=", 1)
            asked["conf"][key] = [rest]
    return asked


def _change_partition(partitions, name, settings):
    if "Nodes" in settings:
        partitions.get(name, {}).pop("hosts", None)
    partitions.setdefault(name, {}).update(settings)


def leading_key(section):
    return {"node": "NodeName", "partition": "PartitionName", **LEADING}.get(section, section)


def line(first, settings):
    keys = sorted((key for key in settings if settings[key] is not None), key=lambda key: key != first)
    return " ".join(f"{key}={quoted(settings[key])}" for key in keys)


def text(value):
    if isinstance(value, bool):
        return "YES" if value else "NO"
    return ",".join(map(text, value)) if isinstance(value, list) else str(value)


def quoted(value):
    return f'"{text(value)}"' if " " in text(value) or not text(value) else text(value)
