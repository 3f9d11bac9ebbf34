#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_config
short_description: Change a Slurm cluster's configuration without ending a job
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Merges the options into the cluster's record, writes Slurm's files from it, and takes the least disruptive
    action that this Slurm version needs.
  - The change is first rehearsed by a shadow slurmctld on a copy of the queue. One that would end a job, or leave a
    queued job unable to start, is refused, naming the jobs and the way through.
  - If slurmctld does not come up on the new files, the last good ones are put back, and the task fails with
    slurmctld's own words.
  - Run it as root on the primary controller of a cluster that the role C(muster.hpc.slurm_install) built.
    An option that is left out keeps its recorded value.
extends_documentation_fragment:
  - muster.hpc._slurm
  - muster.hpc._slurm_plan
  - muster.hpc._attributes
options:
  conf:
    description:
      - Settings of C(slurm.conf), in any letter case, over Muster's defaults. V(null) removes one.
      - A list repeats the line, or is joined by commas where Slurm takes such a list.
      - Quote times such as V("12:00:00"). A value that YAML may have altered is refused.
    type: dict
  cgroup_conf:
    description: Settings of C(cgroup.conf), written like O(conf).
    type: dict
  topology_conf:
    description: All the lines of C(topology.conf), each a mapping or the line's text.
    type: list
    elements: raw
  plugstack_conf:
    description: All the lines of C(plugstack.conf).
    type: list
    elements: str
  acct_gather_conf:
    description: All the settings of C(acct_gather.conf). An empty mapping removes the file.
    type: dict
  mpi_conf:
    description: All the settings of C(mpi.conf).
    type: dict
  oci_conf:
    description: All the settings of C(oci.conf).
    type: dict
  job_container_conf:
    description: All the lines of C(job_container.conf), each a mapping or the line's text.
    type: list
    elements: raw
  private_tmp:
    description: Whether each job has a C(/tmp) of its own.
    type: bool
  shared_gres_conf:
    description: Lines of C(gres.conf) that are written as they are, before those of single nodes.
    type: list
    elements: str
  job_submit_lua:
    description: The text of C(job_submit.lua). Empty text removes it.
    type: str
  partitions:
    description:
      - Partitions by name. The key C(hosts) is a host list, and every other key is Slurm's. V(null) drops a partition.
      - While there are none, the partition C(batch) holds every node.
    type: dict
  nodes:
    description:
      - Nodes to define or change, by name or host list. A node that is not named stays as it is.
      - Each may have C(conf) (the settings of its C(NodeName) line), C(gres_conf) (its lines of C(gres.conf)),
        C(address), C(memory_margin) (a percentage), C(accept_hardware),
        C(resolve) (whether a new address must resolve), and C(exclusive) (whether this is the whole definition).
      - The role adds what it detected, as C(hardware) (C(boards), C(sockets_per_board), C(cores_per_socket),
        C(threads_per_core), C(cpus) and C(memory_mb)), C(gpus) (each with C(file), C(type) and C(socket)) and
        C(scratch) (the C(path) of C(TmpFS) and its C(megabytes)).
    type: dict
  listed_nodes:
    description:
      - The nodes that the caller's inventory has, as a host list.
      - Any other node keeps its partitions, and is named in a warning.
    type: str
  exclusive:
    description: Whether O(conf), O(cgroup_conf) and O(partitions) replace the recorded ones, or are merged over them.
    type: bool
    default: false
  cluster_name:
    description: The cluster's name, which cannot change once it is built.
    type: str
  controllers:
    description: The primary controller, and then its backups.
    type: list
    elements: dict
    suboptions:
      name:
        description: Its name in the inventory.
        type: str
        required: true
      hostname:
        description: What C(hostname -s) prints there. Without it, a controller that is not recorded yet is left out.
        type: str
      address:
        description: Where other hosts reach it, if not at its name.
        type: str
  database_address:
    description: Where every host reaches slurmdbd. Empty text turns accounting off.
    type: str
  database_port:
    description: The port of slurmdbd.
    type: int
  configless:
    description: Whether slurmctld serves the configuration to the other hosts.
    type: bool
  confinement:
    description: Whether cgroups hold jobs to their cores, memory and devices.
    type: bool
  defaults:
    description: Whether Muster's defaults apply, or only Slurm's own.
    type: bool
  qos:
    description: QOS to make, with no limits, if a partition names them and accounting lacks them.
    type: list
    elements: str
    default: []
  pmix:
    description: Whether a cluster that is being built gets C(MpiDefault=pmix).
    type: bool
    default: false
  timeout:
    description: How many seconds to wait for slurmdbd and for slurmctld to answer.
    type: int
    default: 120
notes:
  - C(site.yml) sets O(exclusive), so it undoes settings and partitions that the inventory does not have.
  - Only this host is touched. The next C(site.yml) refreshes the hosts that hold a copy of the files, and restarts
    slurmd where RV(action) is V(restart_all).
seealso:
  - module: muster.hpc.slurm_node
"""

EXAMPLES = r"""
- name: Raise the limit on queued jobs, and tune the backfill scheduler
  muster.hpc.slurm_config:
    conf:
      MaxJobCount: 50000
      SchedulerParameters: [bf_continue, bf_window=2880]

- name: Add a partition for short jobs
  muster.hpc.slurm_config:
    partitions:
      short: {hosts: "c[01-02]", MaxTime: "1:00:00"}

- name: Drop it again, which is refused while it has a job
  muster.hpc.slurm_config:
    partitions:
      short: null
"""

RETURN = r"""
action:
  description: What the change takes. With V(restart_all), slurmctld was restarted and every slurmd should be.
  returned: success
  type: str
  choices: [none, reconfigure, restart_controller, restart_all]
failed_nodes:
  description: The nodes that kept their old definition, or got none, each with the reason. The rest was applied.
  returned: unless the whole change failed
  type: dict
  sample: {"g01": "g01 shows 7 of its 8 GPUs. Its definition is kept."}
plan:
  description: What the change does, or would do, to people's work. Its lists are cut short, and its counts are whole.
  returned: success, or when the plan is refused
  type: dict
  contains:
    action:
      description: As RV(action).
      type: str
    refusal:
      description: Why the change is refused. Empty if it is not.
      type: str
    job_count:
      description: How many jobs it affects.
      type: int
    jobs:
      description:
        - The first 200 of them, each with C(label), C(user), C(name), C(fate) and Slurm's C(reason).
        - The fate is V(ends), V(vanishes), V(waits) (for good) or V(exposed) (to preemption).
      type: list
      elements: dict
      sample: [{"label": "4182", "user": "alice", "name": "relax-7", "fate": "waits", "reason": "PartitionTimeLimit"}]
    job_groups:
      description: The jobs by C(fate) and C(reason), with C(count), C(user_count), and a few C(labels) and C(users).
      type: list
      elements: dict
    not_started:
      description: The words with which slurmctld would not start.
      type: str
    unusable_nodes:
      description: Why no job could use them any more, by host list.
      type: dict
    broken_commands:
      description: The words with which a plain C(sbatch) or C(srun) would fail.
      type: dict
    script_error:
      description: Lua's words, if a new C(job_submit.lua) fails on a request that Slurm then takes.
      type: str
    shape_count:
      description: How many distinct requests of the last 30 days would now be rejected.
      type: int
    shapes:
      description: The 20 commonest of them, each with C(options), C(reason), and how many C(jobs) and C(users) made it.
      type: list
      elements: dict
    not_rehearsed:
      description: A sentence on each part that the rehearsal had to leave out.
      type: list
      elements: str
    no_shadow:
      description: Why nothing could be rehearsed.
      type: str
live:
  description: For the role's own use. Its content may change in any release.
  returned: success
  type: dict
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._families.slurm.configure import configure
from ..module_utils._families.slurm.head import Head
from ..module_utils._families.slurm.options import PLAN_OPTIONS, SLURM_OPTIONS, slurm_installation

OPTIONS = {
    "conf": {"type": "dict"},
    "cgroup_conf": {"type": "dict"},
    "topology_conf": {"type": "list", "elements": "raw"},
    "plugstack_conf": {"type": "list", "elements": "str"},
    "acct_gather_conf": {"type": "dict"},
    "mpi_conf": {"type": "dict"},
    "oci_conf": {"type": "dict"},
    "job_container_conf": {"type": "list", "elements": "raw"},
    "private_tmp": {"type": "bool"},
    "shared_gres_conf": {"type": "list", "elements": "str"},
    "job_submit_lua": {},
    "partitions": {"type": "dict"},
    "nodes": {"type": "dict"},
    "listed_nodes": {},
    "exclusive": {"type": "bool", "default": False},
    "cluster_name": {},
    "controllers": {
        "type": "list",
        "elements": "dict",
        "options": {"name": {"required": True}, "hostname": {}, "address": {}},
    },
    "database_address": {},
    "database_port": {"type": "int"},
    "configless": {"type": "bool"},
    "confinement": {"type": "bool"},
    "defaults": {"type": "bool"},
    "qos": {"type": "list", "elements": "str", "default": []},
    "pmix": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 120},
}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **PLAN_OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    report(module, lambda: configure(Head(slurm_installation(module), Clock()), module.params, module.check_mode))


if __name__ == "__main__":
    main()
