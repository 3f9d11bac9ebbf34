#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pbs_node
short_description: Join, drain, resume and remove PBS nodes
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Takes nodes through the lifecycle from absent to online, draining, drained, and absent again.
  - A node is created offline and released last, so no job lands on half of one. Only differences are written.
  - A drain is also kept in the node's resource C(muster_hold), and is restored if a restart of the server has lost it.
  - Names match without letter case or domain. Draining and removing need no DNS.
  - Run it as root on the PBS server, where removals are remembered.
extends_documentation_fragment:
  - muster.hpc._lifecycle
  - muster.hpc._joining
  - muster.hpc._joining.pbs
  - muster.hpc._attributes
options:
  resources:
    description:
      - The nodes' C(resources_available). Others stay as they are, and V(null) unsets one.
      - Read-only and undefined ones are skipped with a warning. A size may have a fraction, as in V(1.5gb).
      - A value that qmgr cannot take as one fails its node.
    type: dict
  queue:
    description: The queue that the nodes belong to. Empty text unties them.
    type: str
seealso:
  - module: muster.hpc.pbs_resource
"""

EXAMPLES = r"""
- name: Join two nodes, or correct their resources
  muster.hpc.pbs_node:
    name: n[1-2]
    resources: {mem: 1.5gb}
    per_node:
      n2: {resources: {ncpus: 1}}

- name: Drain one
  muster.hpc.pbs_node:
    name: n2
    state: drained
    reason: firmware update

- name: Let it take jobs again
  muster.hpc.pbs_node:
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
from ..module_utils._drivers.pbs.client import Pbs
from ..module_utils._drivers.pbs.installation import Installation
from ..module_utils._engine.joining.admission import Admission, settings_by_node
from ..module_utils._engine.joining.removals import Removals
from ..module_utils._engine.options import JOIN_OPTIONS, LIFECYCLE_OPTIONS, PBS_OPTIONS, run_lifecycle
from ..module_utils._families.pbs.nodes import PbsNodes
from ..module_utils._host.names import compile_patterns

OPTIONS = {"resources": {"type": "dict"}, "queue": {}}


def converge(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    pbs = Pbs(Runner(module.log), Installation.find(given["prefix"]))
    settings = settings_by_node({name: given[name] for name in OPTIONS}, given["per_node"], "resources")
    admission = Admission(compile_patterns(given["valid_hostnames"]), given["check_dns"])
    return run_lifecycle(module, PbsNodes(pbs, settings, admission, Removals.of("pbs"), given["state"]))


def main() -> None:
    module = AnsibleModule({**LIFECYCLE_OPTIONS, **JOIN_OPTIONS, **OPTIONS, **PBS_OPTIONS}, supports_check_mode=True)
    report(module, lambda: converge(module))


if __name__ == "__main__":
    main()
