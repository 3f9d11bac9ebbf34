#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gridengine_node
short_description: Join, drain, resume and remove Grid Engine hosts
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Takes execution hosts through the lifecycle from absent to online, draining, drained, and absent again.
  - A new host's queue instances have no slots until they are disabled, and are enabled last, so no job lands early.
  - Draining disables a host's queue instances, and notes the reason in the complex C(muster_hold). One that was
    disabled before stays so afterwards.
  - Removing takes the host out of every host group, queue, and list of administrative and submit hosts.
    It needs no DNS.
  - Run it as root on the master, where removals are remembered.
extends_documentation_fragment:
  - muster.hpc._lifecycle
  - muster.hpc._joining
  - muster.hpc._joining.gridengine
  - muster.hpc._attributes
options:
  hostgroups:
    description:
      - Host groups to put the hosts in, which are made if need be. A host stays in its other groups.
      - By default, C(@allhosts) for a host that is in no queue yet.
    type: list
    elements: str
  slots:
    description: The hosts' slots in each of O(queues). By default each queue's own setting applies.
    type: int
  keep_slots:
    description:
      - Whether a host that has joined keeps the slots that it has in a queue, so that O(slots) only fills in the rest.
      - By default O(slots) replaces them.
    type: bool
  queues:
    description: The queues that O(slots) is for. By default all that a host is in.
    type: list
    elements: str
  complex_values:
    description:
      - The hosts' values, by a complex's name or shortcut. Others stay as they are, and V(null) unsets one.
      - An undefined one is skipped with a warning. A value that is not one word fails its host.
    type: dict
  admin_host:
    description: Whether to make them administrative hosts. By default they are.
    type: bool
  submit_host:
    description: Whether to make them submit hosts. By default they are.
    type: bool
seealso:
  - module: muster.hpc.gridengine_complex
"""

EXAMPLES = r"""
- name: Join two hosts, or correct their settings
  muster.hpc.gridengine_node:
    name: n[1-2]
    hostgroups: ["@allhosts", "@small"]
    slots: 2
    complex_values: {h_vmem: 1.5G}

- name: Drain one
  muster.hpc.gridengine_node:
    name: n2
    state: drained
    reason: firmware update

- name: Let it take jobs again
  muster.hpc.gridengine_node:
    name: n2
    state: online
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

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.gridengine.client import GridEngine
from ..module_utils._engine.joining.admission import Admission, settings_by_node
from ..module_utils._engine.joining.removals import Removals
from ..module_utils._engine.options import GRIDENGINE_OPTIONS, JOIN_OPTIONS, LIFECYCLE_OPTIONS, run_lifecycle
from ..module_utils._families.gridengine.nodes import GridEngineNodes
from ..module_utils._host.names import compile_patterns

OPTIONS = {
    "hostgroups": {"type": "list", "elements": "str"},
    "slots": {"type": "int"},
    "keep_slots": {"type": "bool"},
    "queues": {"type": "list", "elements": "str"},
    "complex_values": {"type": "dict"},
    "admin_host": {"type": "bool"},
    "submit_host": {"type": "bool"},
}


def converge(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    engine = GridEngine(Runner(module.log), given["root"], given["cell"])
    settings = settings_by_node({name: given[name] for name in OPTIONS}, given["per_node"], "complex_values")
    admission = Admission(compile_patterns(given["valid_hostnames"]), given["check_dns"])
    return run_lifecycle(
        module, GridEngineNodes(engine, settings, admission, Removals.of("gridengine"), given["state"])
    )


def main() -> None:
    module = AnsibleModule(
        {**LIFECYCLE_OPTIONS, **JOIN_OPTIONS, **OPTIONS, **GRIDENGINE_OPTIONS}, supports_check_mode=True
    )
    report(module, lambda: converge(module))


if __name__ == "__main__":
    main()
