#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _hpcpack_agent
short_description: Install, configure or revive HPC Pack's node manager (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
options:
  member: {description: What the inventory says of the node. Without it a removed node's agent is started., type: dict}
  secrets: {description: The key and the certificate with its password., type: dict}
"""

EXAMPLES = r"""
- name: Start the agent of a node that was removed
  muster.hpc._hpcpack_agent:
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._families.hpcpack.agent import converge_agent, revive
from ..module_utils._families.hpcpack.inspection import Member


def work(module: AnsibleModule) -> dict[str, Any]:
    given, runner = module.params, Runner(module.log)
    if not given["member"]:
        return revive(runner, Clock(), module.check_mode)
    return converge_agent(Member(**given["member"]), given["secrets"], runner, Clock())


def main() -> None:
    options = {"member": {"type": "dict"}, "secrets": {"type": "dict", "no_log": True}}
    module = AnsibleModule(options, supports_check_mode=True)
    report(module, lambda: work(module))


if __name__ == "__main__":
    main()
