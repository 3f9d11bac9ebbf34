#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pbs_info
short_description: Read a PBS cluster's server, queues, limits, nodes and jobs
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - A resource's value has the type of its definition, with sizes in bytes. Other attributes are PBS's own text.
  - One job's odd text hides no other job, and a server that is down is an error.
extends_documentation_fragment:
  - muster.hpc._joining.pbs
  - muster.hpc._attributes
attributes:
  diff_mode:
    support: N/A
    details: It changes nothing.
options:
  gather:
    description: What to read.
    type: list
    elements: str
    choices: [server, schedulers, queues, limits, resources, nodes, jobs]
    default: [server, schedulers, queues, limits, resources, nodes, jobs]
"""

EXAMPLES = r"""
- name: Read the jobs
  muster.hpc.pbs_info:
    gather: jobs
  register: pbs

- name: Count those that wait for a node
  ansible.builtin.debug:
    msg: "{{ pbs.jobs | selectattr('state', '==', 'Q') | rejectattr('is_array') | length }}"
"""

RETURN = r"""
server: {description: The server's C(name) and attributes., returned: when gathered, type: dict}
schedulers: {description: Each scheduler's attributes by name., returned: when gathered, type: dict}
queues: {description: Each queue's attributes by name., returned: when gathered, type: dict}
limits:
  description: Each entry of each limit. C(queue) is empty for the server's.
  returned: when gathered
  type: list
  elements: dict
  sample:
    - {queue: htcq, limit: max_run_res, resource: ncpus, kind: group, name: PBS_GENERIC, value: "16"}
resources:
  description: The custom resources, and the built-in ones in use, by name.
  returned: when gathered
  type: dict
  sample: {"ngpus": {"type": "long", "flag": "hn", "custom": true}}
nodes:
  description: The vnodes by name.
  returned: when gathered
  type: dict
  contains:
    name: {description: Its name., type: str}
    host: {description: The host of its MoM., type: str}
    states: {description: Its states. A V(free) node may have jobs., type: list, elements: str}
    comment: {description: Its comment., type: str}
    queue: {description: The queue that it belongs to., type: str}
    jobs: {description: The jobs that run there., type: list, elements: str}
    available: {description: Its resources., type: dict}
    account: {description: Its account., type: str}
    submit_time: {description: When it entered its queue in Unix seconds., type: int}
    start_time: {description: When it started in Unix seconds., type: int}
    assigned: {description: What jobs hold of them., type: dict}
    reservations: {description: The reservations that hold it., type: list, elements: str}
jobs:
  description: The jobs that have not finished. An array comes with each of its subjobs.
  returned: when gathered
  type: list
  elements: dict
  contains:
    id: {description: Its id., type: str}
    name: {description: Its name., type: str}
    user: {description: Its owner., type: str}
    state: {description: PBS's letter., type: str, sample: Q}
    queue: {description: Its queue., type: str}
    comment: {description: Why it waits or where it runs., type: str}
    is_array: {description: Whether it is an array's parent., type: bool}
    hosts: {description: Where it runs., type: list, elements: str}
    chunks: {description: Each C(count) with what one chunk C(needs)., type: list, elements: dict}
    resources: {description: Its totals and job-wide resources., type: dict}
unreadable_jobs: {description: The ids of the jobs that were left out., returned: success, type: list, elements: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.pbs.client import Pbs
from ..module_utils._drivers.pbs.installation import Installation
from ..module_utils._drivers.pbs.overview import SUBSETS, overview
from ..module_utils._engine.options import PBS_OPTIONS

OPTIONS = {"gather": {"type": "list", "elements": "str", "choices": list(SUBSETS), "default": list(SUBSETS)}}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **PBS_OPTIONS}, supports_check_mode=True)
    given = module.params
    report(module, lambda: overview(Pbs(Runner(module.log), Installation.find(given["prefix"])), given["gather"]))


if __name__ == "__main__":
    main()
