# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: cyclecloud
short_description: The nodes of an Azure CycleCloud cluster
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Reads a file whose name ends in C(cyclecloud.yml) or C(cyclecloud.yaml), and asks CycleCloud once.
  - Each node that is being started and has a private address is a host, named by its node name and reached there.
  - A node that Muster's autoscaler made is left out, since it joins and leaves by itself.
  - A node's C(slurm.role), C(run_list) or cluster-init specs put it in Muster's groups, and so does a list in its
    C(muster.groups). If no node gets a scheduler's group, there is a warning.
    Every host is also in C(cyclecloud), and in C(nodearray_NAME).
  - Each field that M(muster.hpc.cyclecloud_node_info) returns is a host variable, such as C(cyclecloud_status) and
    C(cyclecloud_configuration). Other variables that start with C(cyclecloud_) are private.
  - The connection options may be templates, such as a lookup.
extends_documentation_fragment:
  - muster.hpc._cyclecloud
  - ansible.builtin.constructed
  - ansible.builtin.inventory_cache
options:
  plugin:
    description: The name of this plugin.
    type: str
    required: true
    choices: [muster.hpc.cyclecloud]
"""

EXAMPLES = r"""
# production.cyclecloud.yml, with the password in CYCLECLOUD_PASSWORD
plugin: muster.hpc.cyclecloud
cluster: genomics
compose:
  ansible_user: "'cycleadmin'"
groups:
  spot: cyclecloud_spot
keyed_groups:
  - key: cyclecloud_machine_type
    prefix: size
"""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleParserError
from ansible.inventory.data import InventoryData
from ansible.plugins.inventory import BaseInventoryPlugin, Cacheable, Constructable
from ansible.utils.display import Display
from ansible.utils.unsafe_proxy import wrap_var

from ..module_utils._core.codec import Format
from ..module_utils._core.errors import MusterError, some_of
from ..module_utils._core.files import digest
from ..module_utils._drivers.cyclecloud.client import CycleCloud
from ..module_utils._drivers.cyclecloud.connection import OPTION_NAMES, Connection
from ..module_utils._drivers.cyclecloud.replies import Node
from ..module_utils._engine.cloud import naming
from ..module_utils._host.network import is_ip_address
from ..plugin_utils.variables import plain


@dataclass(frozen=True)
class CachedNodes:
    nodes: list[Node]


CACHE_FORMAT = Format(CachedNodes)
_SCHEDULERS = ("slurm_", "pbs_", "gridengine_", "hpcpack_")


class InventoryModule(BaseInventoryPlugin, Constructable, Cacheable):
    NAME = "muster.hpc.cyclecloud"

    def verify_file(self, path: str) -> bool:
        return bool(super().verify_file(path)) and path.endswith(("cyclecloud.yml", "cyclecloud.yaml"))

    def parse(self, inventory: InventoryData, loader: Any, path: str, cache: bool = True) -> None:
        try:
            cloud = self.client_for(loader, path, inventory)
            nodes = self._nodes(cloud, path, cache)
        except MusterError as error:
            raise AnsibleParserError(str(error)) from None
        starting = [node for node in nodes if node.heading == "Started" and not naming.is_autoscaled(node)]
        if waiting := [node.name for node in starting if not is_ip_address(node.private_ip)]:
            Display().warning(
                f"CycleCloud has no address for {some_of(waiting)} yet, so the inventory leaves that out."
            )
        for warning in cloud.warnings:
            Display().warning(warning)
        rules, source = naming.HostnameRules(), str(Path(path).resolve())
        # The first host of slurm_controller is the primary.
        for node in sorted(starting, key=lambda node: (not naming.is_primary(node), node.name)):
            if is_ip_address(node.private_ip):
                self._add(node, not rules.fault(node), source)
        # AWX sorts a group's hosts, and keeps its variables.
        controllers = self.inventory.groups.get("slurm_controller")
        if controllers and len(controllers.hosts) > 1 and "slurm_controller_order" not in controllers.vars:
            self.inventory.set_variable(controllers.name, "slurm_controller_order", [h.name for h in controllers.hosts])
        # Read back, since `groups` and `keyed_groups` may have given one.
        hosts = [self.inventory.get_host(node.name) for node in starting if is_ip_address(node.private_ip)]
        if hosts and not any(group.name.startswith(_SCHEDULERS) for host in hosts for group in host.get_groups()):
            Display().warning(
                f"No node of the CycleCloud cluster {cloud.connection.cluster} is in a scheduler's group, so this "
                f"source builds no scheduler. Set muster.groups in the template, or groups in {path}."
            )

    def client_for(self, loader: Any, path: str, inventory: InventoryData | None = None) -> CycleCloud:
        """The client for the cluster that an inventory source names. The role `hostname` uses it too."""
        super().parse(inventory or InventoryData(), loader, path)
        self._read_config_data(path)
        options = {name: plain(self.templar.template(self.get_option(name)), name) for name in OPTION_NAMES}
        return CycleCloud(Connection.resolve(options, os.environ))

    def _nodes(self, cloud: CycleCloud, path: str, may_reuse: bool) -> list[Node]:
        if not self.get_option("cache"):
            return cloud.nodes()
        # The environment can point one file at several clusters.
        key = f"{self.get_cache_key(path)}_{digest(f'{cloud.connection.url} {cloud.connection.cluster}'.encode())[:12]}"
        if may_reuse:
            # An entry that is missing, or of another format, is fetched again.
            with suppress(MusterError):
                return CACHE_FORMAT.decode(self._cache.get(key), "The cache").nodes
        nodes = cloud.nodes()
        self._cache[key] = CACHE_FORMAT.encode(CachedNodes(nodes))
        return nodes

    def _add(self, node: Node, hostname_valid: bool, source: str) -> None:
        fields = {
            **vars(node),
            "hostname_valid": hostname_valid,
            "wanted_hostname": naming.wanted_hostname(node),
            "reachable_name": naming.reachable_name(node),
            "standalone_dns": naming.has_standalone_dns(node),
            "source": source,
        }
        # What CycleCloud sends is text, and never a template.
        variables = wrap_var({"ansible_host": node.private_ip, **{f"cyclecloud_{key}": v for key, v in fields.items()}})
        host = self.inventory.add_host(node.name)
        for name, value in variables.items():
            self.inventory.set_variable(host, name, value)
        for group in (
            "cyclecloud",
            *([f"nodearray_{node.nodearray}"] if node.nodearray else []),
            *naming.groups_of(node),
        ):
            self.inventory.add_host(host, self.inventory.add_group(re.sub(r"\W", "_", group)))
        strict = self.get_option("strict")
        self._set_composite_vars(self.get_option("compose"), variables, host, strict)
        self._add_host_to_composed_groups(self.get_option("groups"), variables, host, strict)
        self._add_host_to_keyed_groups(self.get_option("keyed_groups"), variables, host, strict)
