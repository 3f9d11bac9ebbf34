#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_node
short_description: Join, drain, resume and remove Slurm nodes
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Takes nodes through the lifecycle from absent to online, draining, drained, and absent again.
  - A node that has a job is never removed without O(force).
  - A removal that would leave a queued job unable to start is refused before any node is drained.
  - One bad node does not stop the others. The task fails at the end, and returns RV(failed_nodes).
  - Run it as root on the primary controller. Draining and resuming work on any host of the cluster.
extends_documentation_fragment:
  - muster.hpc._lifecycle
  - muster.hpc._slurm
  - muster.hpc._slurm_plan
  - muster.hpc._attributes
options:
  conf:
    description:
      - The settings of the C(NodeName) line, for nodes that Slurm does not have yet.
      - M(muster.hpc.slurm_config) changes those of a node that it has.
    type: dict
  dynamic:
    description:
      - Whether new nodes are made with C(scontrol create), and not in C(slurm.conf).
        That needs room under C(MaxNodeCount).
      - Dynamic nodes that exist, also those that registered with C(slurmd -Z), are recognised without it.
    type: bool
    default: false
seealso:
  - module: muster.hpc.slurm_config
  - module: muster.hpc.slurm_info
"""

EXAMPLES = r"""
- name: Drain two nodes, and wait for their jobs
  muster.hpc.slurm_node:
    name: c[01-02]
    state: drained
    reason: firmware update
    wait_timeout: 86400

- name: Let them take jobs again
  muster.hpc.slurm_node:
    name: c[01-02]
    state: online

- name: Make a dynamic node, whose slurmd starts later
  muster.hpc.slurm_node:
    name: burst1
    dynamic: true
    conf: {CPUs: 2, RealMemory: 1000}
    wait: false

- name: Remove it once it is empty
  muster.hpc.slurm_node:
    name: burst1
    state: absent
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
plan:
  description: What adding or removing the nodes does to people's work, as M(muster.hpc.slurm_config) returns it.
  returned: when the scheduler answered
  type: dict
"""

from dataclasses import replace
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._engine.options import LIFECYCLE_OPTIONS, named_nodes, run_lifecycle
from ..module_utils._families.slurm.head import Head
from ..module_utils._families.slurm.nodes import SlurmNodes
from ..module_utils._families.slurm.options import PLAN_OPTIONS, SLURM_OPTIONS, slurm_installation
from ..module_utils._families.slurm.plan import Terms
from ..module_utils._families.slurm.settings import Settings

OPTIONS = {"conf": {"type": "dict"}, "dynamic": {"type": "bool", "default": False}}


def converge(module: AnsibleModule) -> dict[str, Any]:
    given = module.params["conf"]
    conf = None if given is None else Settings.from_yaml(given, "conf", one_line=True)
    terms = replace(Terms.of(module.params), records_refusal=not module.check_mode)
    nodes = SlurmNodes(Head(slurm_installation(module), Clock()), conf, module.params["dynamic"], terms)
    if module.params["state"] == "absent":
        nodes.plan_removal(named_nodes(module))
    return {**run_lifecycle(module, nodes), "plan": nodes.plan.as_data()}


def main() -> None:
    module = AnsibleModule({**LIFECYCLE_OPTIONS, **OPTIONS, **PLAN_OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    report(module, lambda: converge(module))


if __name__ == "__main__":
    main()
