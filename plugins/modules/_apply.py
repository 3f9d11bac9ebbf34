#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _apply
short_description: Write a host's files and keys, and run its services (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - Ansible's own modules would cost a call or two for each file, and leave a key in a file on the control node.
  - It waits until the services answer, or fails with their own words.
options:
  steps: {description: One stage of the probe's plan., type: dict, required: true}
  secrets: {description: The keys by name in base64., type: dict, default: {}}
"""

EXAMPLES = r"""
- name: Apply the differences
  muster.hpc._apply:
    steps: "{{ muster_host.steps.base }}"
    secrets: "{{ muster_keys.secrets }}"
"""

from functools import partial

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._engine.apply import carry_out

OPTIONS = {"steps": {"type": "dict", "required": True}, "secrets": {"type": "dict", "default": {}, "no_log": True}}


def main() -> None:
    module = AnsibleModule(OPTIONS)
    given, label = module.params, partial(module.set_default_selinux_context, changed=False)
    report(module, lambda: carry_out(given["steps"], given["secrets"], Runner(module.log), Clock(), label))


if __name__ == "__main__":
    main()
