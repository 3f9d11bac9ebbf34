#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cyclecloud_node_info
short_description: Look up Azure CycleCloud nodes, and wait for their names or readiness
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Returns the selected nodes, or with no selector all of them. A selector that is an empty list picks none.
  - A name, id or hostname that matches no node fails the task, and the other nodes are still returned.
extends_documentation_fragment:
  - muster.hpc._cyclecloud
  - muster.hpc._cyclecloud.nodes
  - muster.hpc._attributes
attributes:
  diff_mode:
    support: N/A
    details: It changes nothing.
options:
  nodearray:
    description: Keep only the nodes of this node array.
    type: str
  status:
    description: Keep only the nodes that have one of these statuses at the first look, such as V(Ready) or V(Failed).
    type: list
    elements: str
  wait_for:
    description: What to wait for. Without names, ids or hostnames, only the nodes that are being started are awaited.
    type: str
    choices:
      hostname: A valid hostname. See O(valid_hostnames).
      ready: The status C(Ready). A PBS or Grid Engine node gets there only after it has joined its scheduler.
  valid_hostnames:
    description:
      - A regular expression, or a list of which any may match, anchored at the start of the hostname.
      - Without it, a node with standalone DNS needs a name like C(ip-0A000004). Otherwise a Slurm node needs its
        C(slurm.node_prefix) and its node name, and a PBS node any name. Any name does for Grid Engine.
    type: raw
"""

EXAMPLES = r"""
- name: Wait until two nodes have reported their names
  muster.hpc.cyclecloud_node_info:
    names: hpc-[1-2]
    wait_for: hostname
  register: named

- name: Find the nodes that have failed
  muster.hpc.cyclecloud_node_info:
    nodearray: hpc
    status: Failed
  register: broken
"""

RETURN = r"""
nodes:
  description: The nodes by name. Text that CycleCloud does not give is empty.
  returned: when CycleCloud answered
  type: dict
  contains:
    name: {description: The node's name., type: str}
    id: {description: Its id. A new node with the same name has another., type: str}
    nodearray: {description: Its node array., type: str}
    machine_type: {description: Its VM size., type: str}
    hostname: {description: The hostname that CycleCloud has for it., type: str}
    hostname_valid: {description: Whether that hostname is valid., type: bool}
    private_ip: {description: Its private address., type: str}
    placement_group: {description: Its placement group., type: str}
    status: {description: Its status., type: str, sample: Preparing}
    status_message: {description: CycleCloud's words on it., type: str}
    target_state: {description: Where it is heading., type: str, sample: Started}
    keep_alive: {description: Whether it has C(KeepAlive)., type: bool}
    spot: {description: Whether it is a spot VM., type: bool}
    specs: {description: Its cluster-init specs., type: list, elements: str, sample: ['pbspro:server']}
    configuration:
      description: Its configuration, without the entries whose name or value looks like a secret.
      type: dict
failed_nodes:
  description: What was not found, or did not get there in time, each with the reason.
  returned: when CycleCloud answered
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._engine.cloud.lookup import node_info
from ..module_utils._engine.cloud.options import CONNECTION_OPTIONS, NODE_OPTIONS, connect, waiting

OPTIONS = {
    "nodearray": {},
    "status": {"type": "list", "elements": "str"},
    "wait_for": {"choices": ["hostname", "ready"]},
    "valid_hostnames": {"type": "raw"},
}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **NODE_OPTIONS, **CONNECTION_OPTIONS}, supports_check_mode=True)
    report(module, lambda: node_info(connect(module.params), module.params, waiting(module.params)))


if __name__ == "__main__":
    main()
