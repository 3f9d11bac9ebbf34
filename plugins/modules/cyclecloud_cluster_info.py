#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cyclecloud_cluster_info
short_description: Read an Azure CycleCloud cluster's node arrays, limits and quota
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - A bucket is one VM size in one node array. A number that the server does not give is V(null).
  - Buckets share the limits of their array and cluster, and the quotas, so their room does not add up.
extends_documentation_fragment:
  - muster.hpc._cyclecloud
  - muster.hpc._attributes
attributes:
  diff_mode:
    support: N/A
    details: It changes nothing.
options:
  nodearray:
    description: Return only this node array.
    type: str
"""

EXAMPLES = r"""
- name: Read the limits
  muster.hpc.cyclecloud_cluster_info:
    nodearray: hpc
  register: cloud

- name: Show how many more nodes fit
  ansible.builtin.debug:
    msg: "{{ cloud.nodearrays.hpc.buckets | items2dict('machine_type', 'available_count') }}"
"""

RETURN = r"""
state: {description: The cluster's state., returned: success, type: str, sample: Started}
target_state: {description: Where the cluster is heading., returned: success, type: str}
max_count: {description: The most nodes in the cluster., returned: success, type: int}
max_core_count: {description: The most cores in the cluster., returned: success, type: int}
nodearrays:
  description: The node arrays by name.
  returned: success
  type: dict
  contains:
    name: {description: The array's name., type: str}
    region: {description: Its Azure region., type: str}
    spot: {description: Whether its VMs are spot ones., type: bool}
    max_count: {description: The most nodes in it., type: int}
    max_core_count: {description: The most cores in it., type: int}
    configuration: {description: Its nodes' configuration without secrets., type: dict}
    buckets:
      description: Its VM sizes.
      type: list
      elements: dict
      contains:
        id: {description: The bucket's id., type: str}
        machine_type: {description: The VM size., type: str}
        valid: {description: Whether new nodes can be made in it., type: bool}
        invalid_reason: {description: Why not., type: str}
        vcpus: {description: Virtual CPUs of one VM., type: int}
        physical_cpus: {description: Cores of one VM., type: int}
        gpus: {description: GPUs of one VM., type: int}
        memory_gb: {description: Memory of one VM., type: float}
        infiniband: {description: Whether it has InfiniBand., type: bool}
        max_count: {description: The most nodes under all limits., type: int}
        max_core_count: {description: The most cores under all limits., type: int}
        active_count: {description: Nodes that run or boot., type: int}
        active_core_count: {description: Their cores., type: int}
        available_count: {description: Room for nodes if no other bucket grows., type: int}
        available_core_count: {description: Room for cores if no other bucket grows., type: int}
        quota:
          description:
            - C(family), C(regional), and C(effective), which is the first capped by the second.
            - Each has C(count), C(cores) and C(used_cores).
          type: dict
        max_placement_group_size: {description: The most nodes in one placement group., type: int}
        placement_groups: {description: The groups in use and their node counts., type: dict}
        last_capacity_failure: {description: Seconds since Azure last lacked capacity. V(null) for never., type: float}
        spot_placement_score: {description: Azure's forecast for spot VMs., type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._engine.cloud.lookup import cluster_info
from ..module_utils._engine.cloud.options import CONNECTION_OPTIONS, connect


def main() -> None:
    module = AnsibleModule({"nodearray": {}, **CONNECTION_OPTIONS}, supports_check_mode=True)
    report(module, lambda: cluster_info(connect(module.params), module.params["nodearray"]))


if __name__ == "__main__":
    main()
