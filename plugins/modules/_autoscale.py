#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _autoscale
short_description: Take a step of the role autoscale (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - A task gives only O(step). The action fills in the rest.
options:
  step: {description: What to do., type: str, required: true, choices: [head, certificate, trust]}
  config: {description: The autoscaler's settings., type: dict}
  password: {description: CycleCloud's password., type: str}
  certificate: {description: The head's certificate., type: str}
"""

EXAMPLES = r"""
- name: Read the node arrays
  muster.hpc._autoscale:
    step: head
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._families.autoscale.hosts import setup

OPTIONS = {
    "step": {"required": True, "choices": ["head", "certificate", "trust"]},
    "config": {"type": "dict"},
    "password": {"no_log": True},
    "certificate": {},
}


def take_step(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    if given["step"] == "head":
        return setup.prepare_head(given["config"], given["password"], Runner(module.log), module.check_mode)
    return (
        setup.certificate() if given["step"] == "certificate" else setup.trust(given["certificate"], module.check_mode)
    )


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    report(module, lambda: take_step(module))


if __name__ == "__main__":
    main()
