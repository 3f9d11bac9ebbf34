#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_database
short_description: Set up slurmdbd and its database (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
extends_documentation_fragment:
  - muster.hpc._slurm
options:
  conf: {description: Settings of slurmdbd.conf., type: dict, default: {}}
  password: {description: The database password. By default one is made once., type: str}
  owner: {description: SlurmUser., type: str, required: true}
  keeps_case: {description: Whether a declared user has a capital letter., type: bool, default: false}
  timeout: {description: The longest wait for slurmdbd in seconds., type: int, default: 120}
"""

EXAMPLES = r"""
- name: Set up slurmdbd
  muster.hpc._slurm_database:
    owner: slurm
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._engine.options import SLURM_OPTIONS, slurm_installation
from ..module_utils._families.slurm.database import Database
from ..module_utils._families.slurm.head import Head

OPTIONS = {
    "conf": {"type": "dict", "default": {}},
    "password": {"no_log": True},
    "owner": {"required": True},
    "keeps_case": {"type": "bool", "default": False},
    "timeout": {"type": "int", "default": 120},
}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    given = module.params
    database = Database(
        Head(slurm_installation(module), Clock()), given["owner"], given["timeout"], given["keeps_case"]
    )
    report(module, lambda: database.converge(given["conf"], given["password"], module.check_mode))


if __name__ == "__main__":
    main()
