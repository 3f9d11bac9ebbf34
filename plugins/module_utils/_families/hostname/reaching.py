"""The name by which the other hosts find a host."""

from __future__ import annotations

from ..._engine.inventory import FamilyVariables, HostVariables
from ..._host.names import check_hostname, is_loopback
from ..._host.network import is_ip_address


def wanted_name(variables: HostVariables) -> str:
    """Empty for a host that is not to be renamed."""
    host = FamilyVariables(variables, "hostname")
    if name := host["hostname_name"]:
        check_hostname(name, host.where("hostname_name"))
    elif name := variables.get("cyclecloud_wanted_hostname", ""):
        check_hostname(name, f"The hostname that CycleCloud's configuration gives {host.name}")
    return str(name)


def reachable_name(variables: HostVariables) -> str:
    """The name by which other hosts find this one, once the role has run."""
    return wanted_name(variables) or str(variables.get("cyclecloud_reachable_name") or variables.name)


def checked_reachable_name(variables: HostVariables) -> str:
    """For the schedulers that know a node by its host name."""
    name = reachable_name(variables)
    check_hostname(name, f"The name of {variables.name}, which hostname_name can change,")
    return name


def stated_address(variables: HostVariables) -> str:
    """The IP address that the inventory has for the host, if any."""
    given = (str(variables.get(name) or "") for name in ("hostname_address", "ansible_host"))
    return next((each for each in given if is_ip_address(each) and not is_loopback(each)), "")
