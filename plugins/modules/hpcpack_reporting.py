#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hpcpack_reporting
short_description: Tell an HPC Pack Linux node where to report, and which counters
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - The node stores each address, and stops reporting to the one before. With another O(heartbeat_url) than the head's,
    the head stops hearing from it.
  - Nothing of this can be read back, so each run is a change. The head sends its own counters again when they change.
extends_documentation_fragment:
  - muster.hpc._hpcpack
  - muster.hpc._hpcpack.node
options:
  heartbeat_url: {description: Where the node posts its heartbeat., type: str}
  metric_url: {description: Where it sends its metrics each second., type: str}
  counters:
    description: The counters to send. It needs O(metric_url).
    type: list
    elements: dict
    suboptions:
      path: {description: The counter., type: str, required: true}
      metric_id: {description: Its number in the packets., type: int, required: true}
      instance_name: {description: Its instance., type: str, default: ""}
      instance_id: {description: That instance's number., type: int, default: 0}
"""

EXAMPLES = r"""
- name: Point a node's heartbeat back at its head
  muster.hpc.hpcpack_reporting:
    node: n1
    heartbeat_url: https://head:443/HpcLinux/api/n1/computenodereported
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._families.hpcpack.options import CONNECTION_OPTIONS, NODE_OPTIONS, manager_of
from ..module_utils._families.hpcpack.queries import Reporting, set_reporting

COUNTER = {
    "path": {"required": True},
    "metric_id": {"type": "int", "required": True},
    "instance_name": {"default": ""},
    "instance_id": {"type": "int", "default": 0},
}
OPTIONS = {"heartbeat_url": {}, "metric_url": {}, "counters": {"type": "list", "elements": "dict", "options": COUNTER}}


def main() -> None:
    module = AnsibleModule(
        {**CONNECTION_OPTIONS, **NODE_OPTIONS, **OPTIONS},
        required_one_of=[("heartbeat_url", "metric_url")],
        required_by={"counters": ["metric_url"]},
        supports_check_mode=True,
    )
    report(module, lambda: set_reporting(manager_of(module), Reporting.of(module.params), module.check_mode))


if __name__ == "__main__":
    main()
