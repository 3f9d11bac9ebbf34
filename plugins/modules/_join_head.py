#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _join_head
short_description: Prepare a PBS server or a Grid Engine master (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - A task gives only O(family). The action fills in the rest, and then has the family's node module join all nodes.
options:
  family: {description: Which scheduler., type: str, required: true, choices: [pbs, gridengine]}
  member: {description: What the inventory says of the head., type: dict}
"""

EXAMPLES = r"""
- name: Prepare the server and join the nodes
  muster.hpc._join_head:
    family: pbs
  run_once: true
  delegate_to: "{{ muster_pbs.head }}"
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.gridengine.client import GridEngine
from ..module_utils._drivers.pbs.client import Pbs
from ..module_utils._drivers.pbs.installation import Installation
from ..module_utils._engine.joining.hosts import Member
from ..module_utils._engine.joining.removals import Removals
from ..module_utils._families.gridengine.master import prepare_master
from ..module_utils._families.pbs.server import prepare_server

OPTIONS = {"family": {"required": True, "choices": ["pbs", "gridengine"]}, "member": {"type": "dict"}}


def prepare(module: AnsibleModule) -> dict[str, Any]:
    member, runner = Member(**module.params["member"]), Runner(module.log)
    lock = Removals.of(module.params["family"]).lock
    if module.params["family"] == "pbs":
        return prepare_server(Pbs(runner, Installation.find(member.own["prefix"])), member.own, lock, module.check_mode)
    engine = GridEngine(runner, member.own["root"], member.own["cell"])
    return prepare_master(engine, member.head_name, member.own, lock, module.check_mode)


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    report(module, lambda: prepare(module))


if __name__ == "__main__":
    main()
