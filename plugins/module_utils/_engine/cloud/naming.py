"""The hostname that a CycleCloud node should have, and the groups that its configuration puts it in."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Node, setting, switch
from ..._host.names import compile_patterns
from ..._host.network import is_ip_address

_STANDALONE_NAME = re.compile(r"ip-[0-9A-Za-z]{8}")
_GROUP_OF_ROLE = {
    "slurm_scheduler": "slurm_controller",
    "slurm_execute": "slurm_compute",
    "slurm_login": "slurm_login",
    "pbspro_master": "pbs_server",
    "pbspro_server": "pbs_server",
    "pbspro_execute": "pbs_compute",
    "pbspro_login": "pbs_login",
    "gridengine_master": "gridengine_master",
    "gridengine_scheduler": "gridengine_master",
    "gridengine_execute": "gridengine_compute",
    "sge_master": "gridengine_master",
    "sge_scheduler": "gridengine_master",
    "sge_execute": "gridengine_compute",
}


def scheduler_groups(configuration: Mapping[str, Any], specs: Sequence[str] = ()) -> list[str]:
    # The roles of a head that serves no files, or that also moves data, are named after the plain one.
    roles = re.findall(r"role\[([a-z]+_[a-z]+)\w*_(?:role|node)\]", str(setting(configuration, "run_list", "")))
    roles += [f"slurm_{setting(configuration, 'slurm.role')}", *(spec.replace(":", "_") for spec in specs)]
    return [_GROUP_OF_ROLE[role] for role in roles if role in _GROUP_OF_ROLE]


def groups_of(node: Node) -> list[str]:
    """The node's inventory groups, from `slurm.role`, a Chef run list, its cluster-init specs and `muster.groups`."""
    configuration = node.configuration
    groups = scheduler_groups(configuration, node.specs)
    has_accounting = switch(setting(configuration, "slurm.accounting.enabled"), False)
    # With a server of its own, accounting needs a password, which the inventory must not carry.
    has_own_server = setting(configuration, "slurm.accounting.url")
    if "slurm_controller" in groups and is_primary(node) and has_accounting and not has_own_server:
        groups.append("slurm_database")
    return list(dict.fromkeys([*groups, *re.findall(r"[\w-]+", str(setting(configuration, "muster.groups", "")))]))


def is_autoscaled(node: Node) -> bool:
    return switch(setting(node.configuration, "muster.autoscaled"), False)


def is_primary(node: Node) -> bool:
    return switch(setting(node.configuration, "slurm.is_primary_scheduler"), True)


def has_standalone_dns(node: Node) -> bool:
    return switch(setting(node.configuration, "cyclecloud.hosts.standalone_dns.enabled"), True)


def scheduler_name(node: Node) -> str:
    """The prefix and the node's name, as a hostname. A Slurm compute node's name has the prefix already."""
    prefix, name = (
        re.sub(r"[^a-z0-9-]", "-", str(text).lower())
        for text in (setting(node.configuration, "slurm.node_prefix", ""), node.name)
    )
    return name if name.startswith(prefix) else prefix + name


def wanted_hostname(node: Node) -> str:
    """The hostname that the node is to get. It is empty where the node keeps the one that it has."""
    if has_standalone_dns(node) or _family(node) != "slurm":
        return ""
    # CycleCloud's stock scheduler keeps its VM's name, and says nothing of it.
    by_default = "slurm_controller" not in groups_of(node)
    is_renamed = switch(setting(node.configuration, "slurm.use_nodename_as_hostname"), by_default)
    return scheduler_name(node) if is_renamed else ""


def reachable_name(node: Node) -> str:
    """Where the cluster's other nodes find it, once it is registered."""
    if has_standalone_dns(node) and is_ip_address(node.private_ip) and ":" not in node.private_ip:
        return f"ip-{int(ipaddress.IPv4Address(node.private_ip)):08X}"
    return wanted_hostname(node) or node.hostname or node.private_ip


def _family(node: Node) -> str:
    families = [group.partition("_")[0] for group in groups_of(node)]
    families += [
        family
        for key, family in (("slurm", "slurm"), ("pbspro", "pbs"), ("gridengine", "gridengine"))
        if key in node.configuration
    ]
    return next((family for family in families if family in ("slurm", "pbs", "gridengine")), "slurm")


@dataclass(frozen=True)
class HostnameRules:
    patterns: tuple[re.Pattern[str], ...] = ()

    @classmethod
    def of(cls, valid_hostnames: str | Sequence[str] | None) -> HostnameRules:
        return cls(compile_patterns(valid_hostnames))

    def fault(self, node: Node) -> str:
        """What is wrong with the node's hostname, if anything. The first rule that applies decides."""
        if not node.hostname:
            return "has no hostname yet"
        if self.patterns:
            valid = any(pattern.match(node.hostname) for pattern in self.patterns)
            expected = "a match of " + " or ".join(pattern.pattern for pattern in self.patterns)
        elif has_standalone_dns(node) and _family(node) != "gridengine":
            valid = bool(_STANDALONE_NAME.fullmatch(node.hostname))
            expected = "ip- and eight characters, as standalone DNS needs"
        else:
            expected = scheduler_name(node)
            # The stock template names the scheduler's VM itself, and has nothing rename it.
            keeps_name = "slurm_controller" in groups_of(node) and not wanted_hostname(node)
            valid = keeps_name or _family(node) != "slurm" or node.hostname.partition(".")[0].lower() == expected
        return "" if valid else f"has the hostname {node.hostname}, not {expected}"
