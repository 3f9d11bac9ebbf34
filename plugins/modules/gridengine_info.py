#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gridengine_info
short_description: Read a Grid Engine cell's hosts, queues, jobs and complexes
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - A complex's value has its type, with C(MEMORY) in bytes and C(TIME) in seconds. Other settings are text.
  - A master that is down is an error. Run it on an administrative host.
extends_documentation_fragment:
  - muster.hpc._joining.gridengine
  - muster.hpc._attributes
attributes:
  diff_mode:
    support: N/A
    details: It changes nothing.
options:
  gather:
    description: What to return.
    type: list
    elements: str
    choices: [hosts, hostgroups, queues, parallel_environments, jobs, complexes]
    default: [hosts, hostgroups, queues, parallel_environments, jobs, complexes]
  complexes:
    description: Return only these complexes, each given by name or shortcut.
    type: list
    elements: str
  relevant_only:
    description: Return only the complexes that are consumable, forced, set on a host or queue, or asked for by a job.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Read the complexes that matter to scheduling
  muster.hpc.gridengine_info:
    gather: complexes
    relevant_only: true
  register: cell
"""

RETURN = r"""
hosts:
  description: The execution hosts by name.
  returned: when gathered
  type: dict
  contains:
    complex_values: {description: What is configured there., type: dict}
    load_values: {description: What it reports., type: dict}
    admin_host: {description: Whether it is an administrative host., type: bool}
    submit_host: {description: Whether it is a submit host., type: bool}
    queues:
      description: By queue, its C(state), C(slots), C(used_slots), C(reserved_slots) and C(jobs).
      type: dict
hostgroups:
  description: By name, each group's own C(members), and its C(hosts) through nested groups.
  returned: when gathered
  type: dict
queues:
  description: By name, each queue's C(hosts), C(slot_overrides) and C(settings).
  returned: when gathered
  type: dict
parallel_environments: {description: Their settings by name., returned: when gathered, type: dict}
jobs:
  description: The running and the pending jobs. The pending tasks of an array are one entry.
  returned: when gathered
  type: list
  elements: dict
  contains:
    id: {description: Its number. A running task has its own after a dot., type: str}
    name: {description: Its name., type: str}
    user: {description: Its owner., type: str}
    state: {description: Grid Engine's letters., type: str, sample: qw}
    slots: {description: The slots that it holds or needs at least., type: int}
    tasks: {description: How many tasks the entry stands for., type: int}
    hosts: {description: Where it runs., type: list, elements: str}
    requests: {description: Its hard requests., type: dict}
    queues: {description: The queues that it asks for., type: list, elements: str}
    parallel_environment: {description: The one that it asks for., type: str}
    parallel_range: {description: The slots that it asks for there., type: str, sample: 4-8}
    submit_time: {description: When a waiting job was submitted in Unix seconds., type: int}
    start_time: {description: When it started in Unix seconds., type: int}
complexes:
  description:
    - By name, with C(shortcut), C(type), C(relop), C(default), C(urgency), and other vendors' columns in C(more).
    - C(requestable) is V(YES), V(NO) or V(FORCED), and C(consumable) is V(YES), V(NO) or V(JOB).
  returned: when gathered
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.gridengine.cell import SUBSETS, overview
from ..module_utils._drivers.gridengine.client import GridEngine
from ..module_utils._engine.options import GRIDENGINE_OPTIONS

OPTIONS = {
    "gather": {"type": "list", "elements": "str", "choices": list(SUBSETS), "default": list(SUBSETS)},
    "complexes": {"type": "list", "elements": "str"},
    "relevant_only": {"type": "bool", "default": False},
}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **GRIDENGINE_OPTIONS}, supports_check_mode=True)
    given = module.params
    engine = GridEngine(Runner(module.log), given["root"], given["cell"])
    report(module, lambda: overview(engine, given["gather"], given["complexes"], given["relevant_only"]))


if __name__ == "__main__":
    main()
