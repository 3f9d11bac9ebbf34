#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_accounting
short_description: Declare Slurm's accounts, users, QOS, limits and fair share
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Compares one declared tree with slurmdbd, applies the differences in a batch, and looks again.
  - Settings have the names that C(sacctmgr) gives them, in any letter case. A limit that this module has set
    on an account, user or QOS is cleared once that is declared without it. What it never set is left alone.
  - An account, user or QOS that is not declared stays, unless O(prune=true).
  - Run it as root on any host of the cluster, and always on the same one, which keeps the record of what it has set.
    On the primary controller it takes turns with every other change.
extends_documentation_fragment:
  - muster.hpc._slurm
  - muster.hpc._attributes
options:
  qos:
    description: Each QOS by name, with its settings. Or a list of names.
    type: raw
  accounts:
    description:
      - The accounts below C(root) by name, each with its limits, C(Fairshare), C(QOS), C(DefaultQOS),
        C(Description) and C(Organization).
      - An account's C(accounts) are those below it, up to 10 deep.
      - Its C(users) are a list of names, or a mapping from names to their limits in that account.
    type: raw
  users:
    description: By name, the C(DefaultAccount) and C(AdminLevel) of users who are in some account.
    type: raw
  prune:
    description:
      - Whether to remove this cluster's accounts and users that are not declared. The same goes for QOS, unless
        the database serves another cluster too.
      - It is refused while a job, a partition or a reservation uses one.
      - C(root), C(normal) and telemetry's user always stay.
    type: bool
    default: false
  allow_stranding:
    description: Whether the change may leave queued jobs unable to start.
    type: bool
    default: false
notes:
  - It changes nothing in C(slurm.conf), and warns of what that makes void. C(slurm_accounts) sets what is needed.
  - Without C(safe) in C(AccountingStorageEnforce), Slurm ends running jobs that pass a limit on minutes or on
    C(GrpWall), so one that a running job can reach is refused.
  - No association for a single partition is made or changed.
"""

EXAMPLES = r"""
- name: Share the cluster between two groups
  muster.hpc.slurm_accounting:
    qos:
      long: {MaxWall: "14-00:00:00", MaxTRESPerUser: {cpu: 64, mem: 512G}}
    accounts:
      science:
        Fairshare: 60
        QOS: [normal, long]
        accounts:
          physics:
            users: [alice, bob]
      teaching:
        Fairshare: 40
        users:
          alice: {MaxJobs: 2}
    users:
      alice: {DefaultAccount: physics}
"""

RETURN = r"""
commands:
  description: What C(sacctmgr) was given, or would be.
  returned: success
  type: list
  elements: str
  sample: ["add user alice Account=physics Cluster=genomics"]
plan:
  description: The jobs that the change affects, as M(muster.hpc.slurm_config) returns them.
  returned: success, or when it is refused for stranding jobs
  type: dict
void:
  description: A sentence on each setting of C(slurm.conf) that keeps some of what is declared from taking effect.
  returned: success
  type: list
  elements: str
unknown_users:
  description: A sentence on the declared users whom this host does not know, if there are any.
  returned: success
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._families.slurm.account_tree import declared_tree
from ..module_utils._families.slurm.accounting import Request, converge
from ..module_utils._families.slurm.head import Head
from ..module_utils._families.slurm.options import SLURM_OPTIONS, slurm_installation

TREE = {"qos": {"type": "raw"}, "accounts": {"type": "raw"}, "users": {"type": "raw"}}


def apply(module: AnsibleModule) -> dict[str, Any]:
    wanted = declared_tree({key: module.params[key] for key in TREE}, "The tree")
    head = Head(slurm_installation(module), Clock())
    request = Request(wanted, module.params["prune"], allow_stranding=module.params["allow_stranding"])
    return converge(head, request, module.check_mode)


def main() -> None:
    switches = {name: {"type": "bool", "default": False} for name in ("prune", "allow_stranding")}
    options = {**TREE, **switches, **SLURM_OPTIONS}
    module = AnsibleModule(options, supports_check_mode=True)
    report(module, lambda: apply(module))


if __name__ == "__main__":
    main()
