#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hpcpack_node
short_description: Join, drain, resume and remove HPC Pack Linux nodes
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Takes nodes through the lifecycle from absent to online, draining, drained, and absent again.
  - The head keeps no reason for a drain, so a file on the node does, which is reached through its node manager.
  - Removal first stops the node's agent. To join it again, start that with the playbook C(resume).
  - HPC Pack does not say which jobs a node has. O(force) restarts its agent, which kills them all.
extends_documentation_fragment:
  - muster.hpc._lifecycle
  - muster.hpc._hpcpack
  - muster.hpc._attributes
options:
  template:
    description: The node template that a new node gets.
    type: str
    default: Default ComputeNode Template
  groups:
    description: Node groups to make, and to add the nodes to while they are offline. No node leaves a group.
    type: list
    elements: str
    default: []
  per_node:
    description: By node name, its own C(template) and C(groups), and the C(address) of its node manager.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: Drain a node, from any node of the cluster
  muster.hpc.hpcpack_node:
    name: n2
    state: drained
    reason: firmware update
"""

RETURN = r"""
nodes:
  description: Each named node, as it is afterwards.
  returned: when the scheduler answered
  type: dict
  sample: {"c01": {"state": "draining", "reason": "muster: firmware update", "jobs": ["4182"]}}
  contains:
    state:
      description: Where it is in the lifecycle.
      type: str
      choices: [absent, online, draining, drained]
    reason:
      description: Why it is drained.
      type: str
    jobs:
      description: The jobs that run there.
      type: list
      elements: str
changed_nodes:
  description: The nodes for which a step was taken.
  returned: when the scheduler answered
  type: list
  elements: str
failed_nodes:
  description: The nodes that did not reach the state, each with the reason and the fix.
  returned: when the scheduler answered
  type: dict
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._drivers.hpcpack.head import DEFAULT_TEMPLATE
from ..module_utils._engine.options import LIFECYCLE_OPTIONS, run_lifecycle
from ..module_utils._families.hpcpack.nodes import HpcPackNodes, asked_by_node
from ..module_utils._families.hpcpack.options import CONNECTION_OPTIONS, transport_of

OPTIONS = {
    "template": {"default": DEFAULT_TEMPLATE},
    "groups": {"type": "list", "elements": "str", "default": []},
    "per_node": {"type": "dict", "default": {}},
}


def converge(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    nodes = HpcPackNodes(transport_of(module), asked_by_node(given), given["state"], Clock(), given["wait_timeout"])
    return run_lifecycle(module, nodes)


def main() -> None:
    module = AnsibleModule({**LIFECYCLE_OPTIONS, **CONNECTION_OPTIONS, **OPTIONS}, supports_check_mode=True)
    report(module, lambda: converge(module))


if __name__ == "__main__":
    main()
