#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_info
short_description: Read a Slurm cluster's nodes, partitions, jobs, configuration and health
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Returns one shape for every Slurm version from 22.05. It runs on any host of the cluster.
  - A controller that does not answer is an error, and never reads as an empty cluster.
  - Under C(PrivateData), only root and operators see everything.
extends_documentation_fragment:
  - muster.hpc._slurm
  - muster.hpc._attributes
attributes:
  diff_mode:
    support: N/A
    details: It changes nothing.
options:
  gather:
    description: What to read. With only V(controllers), the task succeeds also when they are all down.
    type: list
    elements: str
    choices: [controllers, nodes, partitions, jobs, config]
    default: [controllers, nodes, partitions, jobs, config]
"""

EXAMPLES = r"""
- name: Read the nodes and the jobs
  muster.hpc.slurm_info:
    gather: [nodes, jobs]
  register: cluster

- name: Show the nodes that do not respond
  ansible.builtin.debug:
    msg: "{{ cluster.nodes.values() | rejectattr('responding') | map(attribute='name') | muster.hpc.hostlist_fold }}"

- name: Stop unless the primary controller is up
  muster.hpc.slurm_info:
    gather: controllers
  register: health
  failed_when: not health.controllers[0].up
"""

RETURN = r"""
controllers:
  description: The primary controller, and then its backups.
  returned: success
  type: list
  elements: dict
  sample: [{"host": "head", "primary": true, "up": true}]
nodes:
  description: The nodes by name, hidden and future ones included.
  returned: when gathered
  type: dict
  contains:
    name: {description: The node's name., type: str}
    state: {description: Slurm's base state. A drained node may be V(IDLE)., type: str, sample: MIXED}
    flags: {description: Slurm's state flags., type: list, elements: str, sample: [DRAIN]}
    reason: {description: Why it is drained or down., type: str}
    responding: {description: Whether slurmctld hears from it., type: bool}
    dynamic: {description: Whether it is a dynamic node., type: bool}
    address: {description: Its C(NodeAddr)., type: str}
    partitions: {description: Its partitions., type: list, elements: str}
    features: {description: Its available features., type: list, elements: str}
    gres: {description: Its generic resources., type: str, sample: "gpu:a100:4(S:0-1)"}
    cpus: {description: All its CPUs., type: int}
    allocated_cpus: {description: The CPUs that jobs hold., type: int}
    memory_mb: {description: Its C(RealMemory)., type: int}
    allocated_memory_mb: {description: The memory that jobs hold., type: int}
    version: {description: The version of its slurmd. Empty until it has registered., type: str}
    slurmd_started: {description: When its slurmd started as Unix time or V(null)., type: int}
partitions:
  description: The partitions by name.
  returned: when gathered
  type: dict
  contains:
    name: {description: The partition's name., type: str}
    state: {description: Slurm's state., type: str, sample: UP}
    default: {description: Whether jobs go here when they name none., type: bool}
    nodes: {description: Its nodes., type: list, elements: str}
    cpus: {description: All their CPUs., type: int}
    max_time_seconds: {description: Its time limit. V(null) for none., type: int}
    default_memory_per_cpu_mb: {description: Its C(DefMemPerCPU) or V(null)., type: int}
jobs:
  description: The jobs that have not ended. The pending tasks of an array are one entry.
  returned: when gathered
  type: list
  elements: dict
  contains:
    id: {description: The job's number., type: int}
    label: {description: The job as squeue shows it., type: str, sample: "7_[1-9]"}
    name: {description: Its name., type: str}
    user: {description: Its owner., type: str}
    account: {description: Its account., type: str}
    partitions: {description: Its partition. A pending job may have several., type: list, elements: str}
    state: {description: Slurm's state., type: str, sample: RUNNING}
    reason: {description: Why it waits., type: str}
    nodes: {description: Where it runs., type: list, elements: str}
    required_nodes: {description: The nodes that it asked for by name., type: list, elements: str}
    cpus: {description: The CPUs that it holds or asks for., type: int}
    gres: {description: The kinds of generic resource that it asks for., type: list, elements: str, sample: [gpu]}
    submit_time: {description: Unix time., type: int}
    start_time: {description: Unix time. V(null) while it is pending., type: int}
    time_limit_seconds: {description: Its time limit. V(null) for none., type: int}
    qos: {description: Its QOS., type: str}
    attached_to: {description: The host of its srun or salloc. Empty for a batch job., type: str}
config:
  description: What C(scontrol show config) prints, as text by key, with passwords hidden.
  returned: when gathered
  type: dict
version:
  description: The version of slurmctld.
  returned: when V(config) is gathered
  type: str
  sample: 24.11.5
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._drivers.slurm.client import Slurm
from ..module_utils._drivers.slurm.overview import SUBSETS, overview
from ..module_utils._families.slurm.options import SLURM_OPTIONS, slurm_installation

OPTIONS = {"gather": {"type": "list", "elements": "str", "choices": list(SUBSETS), "default": list(SUBSETS)}}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    report(module, lambda: overview(Slurm(slurm_installation(module)), module.params["gather"]))


if __name__ == "__main__":
    main()
