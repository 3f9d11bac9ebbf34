#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hpcpack_info
short_description: Read HPC Pack's nodes, groups and grow decision, and probe node managers
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Changes nothing. The probe peeks at a task that does not exist, since C(ping) would repoint a node's heartbeat.
extends_documentation_fragment:
  - muster.hpc._hpcpack
options:
  gather:
    description: What to read from the head.
    type: list
    elements: str
    choices: [nodes, groups, growth]
    default: [nodes, groups, growth]
  probe:
    description: The nodes whose managers to try. Each entry may be a host list.
    type: list
    elements: str
    default: []
attributes:
  check_mode: {description: Changes nothing., support: full}
  diff_mode: {description: Changes nothing., support: none}
"""

EXAMPLES = r"""
- name: Read the cluster, and see that two nodes take our key
  muster.hpc.hpcpack_info:
    probe: n[1-2]
  register: cluster
"""

RETURN = r"""
nodes:
  description: By lower-case name, its C(name), C(id), C(state), C(health), C(groups), C(template) and C(idle).
  returned: when gathered
  type: dict
groups:
  description: The node groups.
  returned: when gathered
  type: list
  elements: str
growth:
  description: By group, the C(cores), C(nodes) and C(sockets) that the queue lacks. C(any) is for any node.
  returned: when gathered
  type: dict
probes:
  description: For each probed node, C(reachable), and else the C(fault).
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._families.hpcpack.options import CONNECTION_OPTIONS, transport_of
from ..module_utils._families.hpcpack.queries import SUBSETS, overview

OPTIONS = {
    "gather": {"type": "list", "elements": "str", "choices": list(SUBSETS), "default": list(SUBSETS)},
    "probe": {"type": "list", "elements": "str", "default": []},
}


def main() -> None:
    module = AnsibleModule({**CONNECTION_OPTIONS, **OPTIONS}, supports_check_mode=True)
    report(module, lambda: overview(transport_of(module), module.params["gather"], module.params["probe"]))


if __name__ == "__main__":
    main()
