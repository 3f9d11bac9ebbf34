#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_keys
short_description: Make the cluster's munge and JWT keys, once (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
extends_documentation_fragment:
  - muster.hpc._slurm
options:
  state_folder: {description: StateSaveLocation., type: str, required: true}
  owner: {description: SlurmUser., type: str, required: true}
  munge_key: {description: The site's own key in base64., type: str}
  jwt_key: {description: The site's own key in base64., type: str}
"""

EXAMPLES = r"""
- name: Make the keys
  muster.hpc._slurm_keys:
    state_folder: /var/spool/slurmctld
    owner: slurm
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._engine.options import SLURM_OPTIONS, slurm_installation
from ..module_utils._families.slurm.head import Head
from ..module_utils._families.slurm.keys import KEY_NAMES, decode_key, make_keys

OPTIONS = {
    "state_folder": {"required": True},
    "owner": {"required": True},
    "munge_key": {"no_log": True},
    "jwt_key": {"no_log": True},
}


def make(module: AnsibleModule) -> dict[str, Any]:
    given, head = module.params, Head(slurm_installation(module), Clock())
    supplied = {name: decode_key(text, f"slurm_{name}_key") for name in KEY_NAMES if (text := given[f"{name}_key"])}
    return {"changed": make_keys(head, given["state_folder"], given["owner"], supplied)}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS})
    report(module, lambda: make(module))


if __name__ == "__main__":
    main()
