#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_controller
short_description: Take a cluster-wide step on the primary controller (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - A task gives only O(step), and the action fills in the rest.
  - V(configure) does what M(muster.hpc.slurm_config) does, and V(join) what M(muster.hpc.slurm_node) does. They are
    here since Ansible takes half a second to pack each further module.
extends_documentation_fragment:
  - muster.hpc._slurm
options:
  step:
    description: What to do.
    type: str
    required: true
    choices: [look, look_ahead, reveal_keys, configure, join, accounts]
  given: {description: The step's arguments., type: dict}
"""

EXAMPLES = r"""
- name: Look at the cluster
  muster.hpc._slurm_controller:
    step: look
  run_once: true
  delegate_to: "{{ muster_slurm.primary }}"
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._engine.options import SLURM_OPTIONS, slurm_installation
from ..module_utils._families.slurm import configure
from ..module_utils._families.slurm.care.switched_off import check_no_restore
from ..module_utils._families.slurm.head import Head

OPTIONS = {
    "step": {"required": True, "choices": ["look", "look_ahead", "reveal_keys", "configure", "join", "accounts"]},
    "given": {"type": "dict"},
}


def take_step(head: Head, step: str, given: dict[str, Any], dry_run: bool) -> dict[str, Any]:
    if step == "look":
        if "run" in given:
            check_no_restore()
        return configure.look(head, given)
    if step == "reveal_keys":
        return configure.reveal_keys(head, given["state_folder"])
    if step == "accounts":
        return configure.apply_accounts(head, given, dry_run)
    if step == "join":
        return configure.join(head, given["names"], dry_run)
    result = configure.configure(head, given, dry_run)
    return {**result, "all_online": not result["changed"] and configure.are_online(head, list(given["nodes"]))}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    head = Head(slurm_installation(module), Clock())
    report(module, lambda: take_step(head, module.params["step"], module.params["given"], module.check_mode))


if __name__ == "__main__":
    main()
