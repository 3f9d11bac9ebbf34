"""What the daemons run, and whether a value has reached them."""

import re
from dataclasses import dataclass

from . import baseline, commands

# As scontrol prints them, where that differs.
_PRINTED = {"cpus": "cputot", "procs": "cputot", "features": "availablefeatures"}
_IN_ORDER = re.compile(r"(IDLE|ALLOCATED|MIXED)(\+(COMPLETING|PLANNED))*")


def files():
    paths = [*baseline.CONF_DIR.glob("*.conf"), *baseline.CONF_DIR.glob("*.lua")]
    return {path.name: path.read_text() for path in paths if path.name != "slurmdbd.conf"}


@dataclass(frozen=True)
class Live:
    files: dict
    config: dict
    nodes: dict
    partitions: dict

    @classmethod
    def read(cls):
        return cls(files(), commands.config(), commands.records("nodes"), commands.records("partitions"))

    @property
    def runs_its_file(self):
        return self.config.get("hash_val") == "Match"

    def out_of_order(self):
        """The nodes and partitions that take no jobs, each with its state."""
        nodes = {
            f"NodeName={name}": f"{node['state']} {node.get('reason', '')}".strip()
            for name, node in self.nodes.items()
            if not _IN_ORDER.fullmatch(node["state"])
        }
        closed = {f"PartitionName={name}": each["state"] for name, each in self.partitions.items()}
        return {**nodes, **{name: state for name, state in closed.items() if state != "UP"}}

    def shown(self, site, section, setting, value):
        """What scontrol prints for the setting, or None."""
        key = setting.lower()
        if key in ("nodename", "partitionname") and section in ("node", "partition"):
            return ",".join(self.nodes if section == "node" else self.partitions)
        if section == "node":
            return self.nodes.get(site.node(value["on"]), {}).get(_PRINTED.get(key, key))
        if section == "partition":
            return self.partitions.get(baseline.partition(value["on"]), {}).get(key)
        return self.config.get(key) if section in ("slurm.conf", "cgroup.conf") else None


def effect(before, after, site, section, setting, value):
    """How the value was seen to be in force: "scontrol" or "file". Else a sentence that says what is amiss."""
    name = section if section.endswith(".conf") else "slurm.conf"
    if not re.search(rf"(?i)\b{setting}=", after.files.get(name, "")):
        return f"{name} lacks it"
    if not after.runs_its_file:
        return "slurmctld runs another slurm.conf"
    was, now = (each.shown(site, section, setting, value) for each in (before, after))
    if now is None or value["shows"] == "":
        return "file"
    wanted = value["shows"] or baseline.text(value["value"])
    if wanted.lower() in now.lower() or (now != was and not value["shows"]):
        return "scontrol"
    return f"scontrol shows {now!r}, and not {wanted!r}"
