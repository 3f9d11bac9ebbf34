#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gridengine_complex
short_description: Define a Grid Engine complex
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Creates, changes or deletes one complex, and keeps all others. What is not given stays as it is.
  - Grid Engine refuses to delete one that is in use. Run it as a manager on an administrative host.
extends_documentation_fragment:
  - muster.hpc._joining.gridengine
  - muster.hpc._attributes
options:
  name:
    description: The complex's name, or the shortcut of one that exists.
    type: str
    required: true
  state:
    description: Whether it is to exist.
    type: str
    choices: [present, absent]
    default: present
  shortcut:
    description: Its shortcut. A new one has its name.
    type: str
  type:
    description:
      - V(INT), V(DOUBLE), V(MEMORY), V(TIME), V(BOOL), V(STRING), V(CSTRING), V(RESTRING) or V(HOST).
      - A new one needs it.
    type: str
  relop:
    description:
      - How a request is compared. A new one has V(<=) for a number, V(EXCL) for a consumable V(BOOL), or else V(==).
    type: str
  requestable:
    description: V(YES), V(NO), or V(FORCED) to keep hosts that have it for the jobs that ask. A new one has V(YES).
    type: raw
  consumable:
    description: V(NO), V(YES) per slot, or V(JOB) once per job. A new one has V(NO).
    type: raw
  default:
    description: What a job that does not ask uses up.
    type: raw
  urgency:
    description: Its weight in a job's priority.
    type: raw
"""

EXAMPLES = r"""
- name: Count scratch space once per job
  muster.hpc.gridengine_complex:
    name: scratch
    shortcut: scr
    type: MEMORY
    consumable: JOB

- name: Stop counting it
  muster.hpc.gridengine_complex:
    name: scr
    state: absent
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._drivers.gridengine.client import GridEngine
from ..module_utils._engine.joining.removals import Removals
from ..module_utils._engine.options import GRIDENGINE_OPTIONS
from ..module_utils._families.gridengine.master import FIELDS, complex_fields, converge_complexes

OPTIONS = {
    "name": {"required": True},
    "state": {"default": "present", "choices": ["present", "absent"]},
    "shortcut": {},
    "type": {},
    "relop": {},
    "requestable": {"type": "raw"},
    "consumable": {"type": "raw"},
    "default": {"type": "raw"},
    "urgency": {"type": "raw"},
}


def converge(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    fields = complex_fields(given["name"], {key: given[key] for key in FIELDS})
    engine = GridEngine(Runner(module.log), given["root"], given["cell"])
    return converge_complexes(
        engine,
        {given["name"]: fields if given["state"] == "present" else None},
        Removals.of("gridengine").lock,
        module.check_mode,
    )


def main() -> None:
    module = AnsibleModule({**OPTIONS, **GRIDENGINE_OPTIONS}, supports_check_mode=True)
    report(module, lambda: converge(module))


if __name__ == "__main__":
    main()
