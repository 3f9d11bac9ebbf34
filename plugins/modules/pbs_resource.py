#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: pbs_resource
short_description: Define a custom PBS resource
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Creates, changes or deletes a resource. PBS refuses to change or delete one that a job asks for.
  - Run it as root on the PBS server.
extends_documentation_fragment:
  - muster.hpc._joining.pbs
  - muster.hpc._attributes
options:
  name:
    description: The resource's name.
    type: str
    required: true
  state:
    description: Whether it is to exist. Deleting it also takes it off every node.
    type: str
    choices: [present, absent]
    default: present
  type:
    description: Its type. Required for O(state=present).
    type: str
    choices: [boolean, float, long, size, string, string_array]
  flag:
    description:
      - PBS's flags. V(h) is for a host's resource, V(nh) for one that jobs use up there, and V(q) per queue or server.
    type: str
  schedule:
    description: Whether to put it on the C(resources:) line of C(sched_config). The scheduler ignores it otherwise.
    type: bool
    default: true
"""

EXAMPLES = r"""
- name: Count scratch space on each node
  muster.hpc.pbs_resource:
    name: scratch
    type: size
    flag: nh

- name: Stop counting it
  muster.hpc.pbs_resource:
    name: scratch
    state: absent
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.pbs.client import Pbs
from ..module_utils._drivers.pbs.installation import Installation
from ..module_utils._drivers.pbs.values import TYPES
from ..module_utils._engine.joining.removals import Removals
from ..module_utils._engine.options import PBS_OPTIONS
from ..module_utils._families.pbs.server import converge_resources, definition

OPTIONS = {
    "name": {"required": True},
    "state": {"default": "present", "choices": ["present", "absent"]},
    "type": {"choices": list(TYPES)},
    "flag": {},
    "schedule": {"type": "bool", "default": True},
}


def converge(module: AnsibleModule) -> dict[str, Any]:
    given, present = module.params, module.params["state"] == "present"
    wanted = definition(
        given["name"], {"type": given["type"], "flag": given["flag"]} if present else {"type": "string"}
    )
    pbs = Pbs(Runner(module.log), Installation.find(given["prefix"]))
    scheduled = [given["name"]] if present and given["schedule"] else []
    lock = Removals.of("pbs").lock
    return converge_resources(pbs, {given["name"]: wanted if present else None}, scheduled, lock, module.check_mode)


def main() -> None:
    module = AnsibleModule(
        {**OPTIONS, **PBS_OPTIONS}, supports_check_mode=True, required_if=[("state", "present", ["type"])]
    )
    report(module, lambda: converge(module))


if __name__ == "__main__":
    main()
