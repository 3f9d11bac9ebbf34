#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cyclecloud_node
short_description: Create, start and stop Azure CycleCloud nodes
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - B(It cannot see jobs.) Stopping a node ends whatever runs there, so drain it first with M(muster.hpc.slurm_node).
  - An empty selection is refused. Every change carries a request id, so a retry never makes a second VM.
  - One bad node does not stop the others. The task fails at the end, also where a request was granted only in part.
extends_documentation_fragment:
  - muster.hpc._cyclecloud
  - muster.hpc._cyclecloud.nodes
  - muster.hpc._attributes
options:
  state:
    description: What the nodes are to be.
    type: str
    default: present
    choices:
      present: In the cluster. Missing ones are created in O(nodearray), and stopped ones stay stopped.
      started: As V(present), and stopped ones are started.
      shutdown: Terminated or deallocated, as each node's C(ShutdownPolicy) says.
      deallocated: Stopped, with the disk kept.
      terminated: Without a VM. A node that is not C(Fixed) then leaves the cluster.
      absent: Terminated and out of the cluster, C(Fixed) or not.
  nodearray:
    description: Where missing nodes are created. A selected node that belongs to another array is refused.
    type: str
  count:
    description:
      - In place of names, the total that O(nodearray) should have. It only adds, so a rerun adds none.
      - Deallocated nodes count. With O(machine_type) or O(placement_group), only such nodes do.
    type: int
  machine_type:
    description: The VM size of new nodes. By default the array's first.
    type: str
  placement_group:
    description: The placement group of new nodes.
    type: str
  ignore_keep_alive:
    description: Whether a node with C(KeepAlive) may be stopped.
    type: bool
    default: false
  wait:
    description:
      - Whether to wait until the nodes are C(Ready), or stopped.
      - Turn it off for PBS and Grid Engine nodes, which are C(Ready) only after they have joined their scheduler.
    type: bool
    default: true
seealso:
  - module: muster.hpc.cyclecloud_node_info
"""

EXAMPLES = r"""
- name: Have four nodes in the array
  muster.hpc.cyclecloud_node:
    nodearray: hpc
    count: 4

- name: Create one by name
  muster.hpc.cyclecloud_node:
    names: hpc-10
    nodearray: hpc
    wait_timeout: 1800

- name: Shut it down, once it is drained
  muster.hpc.cyclecloud_node:
    names: hpc-10
    state: shutdown
"""

RETURN = r"""
nodes:
  description: The selected and new nodes that the cluster still has, as M(muster.hpc.cyclecloud_node_info) gives them.
  returned: when CycleCloud answered
  type: dict
changed_nodes:
  description: The nodes that were created, started or stopped.
  returned: when CycleCloud answered
  type: list
  elements: str
failed_nodes:
  description:
    - Each node that did not reach the state, with the reason. A O(count) that fell short is under the array's name.
  returned: when CycleCloud answered
  type: dict
missing:
  description: What was to be stopped or removed, and is not in the cluster. That is a warning and no failure.
  returned: when CycleCloud answered
  type: list
  elements: str
requested:
  description: How many new nodes were asked for.
  returned: when CycleCloud answered
  type: int
added:
  description: How many CycleCloud granted. It is 0 in check mode.
  returned: when CycleCloud answered
  type: int
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._engine.cloud.options import CONNECTION_OPTIONS, NODE_OPTIONS, connect, waiting
from ..module_utils._engine.cloud.power import STATES, Wanted, converge
from ..module_utils._engine.cloud.selection import Selection

OPTIONS = {
    "state": {"default": "present", "choices": list(STATES)},
    "nodearray": {},
    "count": {"type": "int"},
    "machine_type": {},
    "placement_group": {},
    "ignore_keep_alive": {"type": "bool", "default": False},
}


def manage(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    wanted = Wanted(selection=Selection.of(given), **{name: given[name] for name in OPTIONS})
    return converge(connect(given), wanted, waiting(given) if given["wait"] else None, module.check_mode)


def main() -> None:
    options = {**OPTIONS, "wait": {"type": "bool", "default": True}, **NODE_OPTIONS, **CONNECTION_OPTIONS}
    module = AnsibleModule(options, supports_check_mode=True)
    report(module, lambda: manage(module))


if __name__ == "__main__":
    main()
