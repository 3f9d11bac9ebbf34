#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _slurm_care
short_description: Take one step of a day-two playbook for Slurm (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - A task names a step of the action, which makes the calls to this module that the step needs.
extends_documentation_fragment:
  - muster.hpc._slurm
options:
  step: {description: "The job and its step, as in V(doctor.examine).", type: str, required: true}
  given: {description: The step's arguments., type: dict, default: {}}
  secrets: {description: Keys by name in base64., type: dict}
"""

EXAMPLES = r"""
- name: Examine each host
  muster.hpc._slurm_care:
    step: doctor.examine
"""

from collections.abc import Callable
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._engine.options import SLURM_OPTIONS, slurm_installation
from ..module_utils._families.slurm.care import (
    backup,
    common,
    doctor,
    image,
    restore,
    rolling,
    rotation,
    takeover,
    upgrade,
)
from ..module_utils._families.slurm.head import Head

JOBS = {
    each.__name__.rpartition(".")[2]: each
    for each in (backup, common, doctor, image, restore, rolling, rotation, takeover, upgrade)
}
OPTIONS = {
    "step": {"required": True},
    "given": {"type": "dict", "default": {}},
    "secrets": {"type": "dict", "no_log": True},
}


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    job, name = module.params["step"].split(".")
    step: Callable[..., dict[str, Any]] = getattr(JOBS[job], name)
    given = module.params["given"] | ({} if module.params["secrets"] is None else {"secrets": module.params["secrets"]})
    report(module, lambda: step(Head(slurm_installation(module), Clock()), **given))


if __name__ == "__main__":
    main()
