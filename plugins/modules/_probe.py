#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _probe
short_description: Find a host's hardware and where it differs from its manifests (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - It changes nothing. In check mode its action reports the due steps as the change, and leaves none to apply.
options:
  stages: {description: The stages whose steps check mode reports., type: list, elements: str}
  installed: {description: Whether to fail if packages are still missing., type: bool}
  family: {description: Whose manifests., type: str, default: slurm}
  member: {description: What the host is to the cluster. The action fills it in., type: dict}
  live: {description: The Slurm cluster as it is now. The action fills it in., type: dict}
  later: {description: The same for each later family. It saves their calls., type: list, elements: dict}
"""

EXAMPLES = r"""
- name: Look at each host
  muster.hpc._probe:
    stages: [install, base]
  register: muster_host
"""

from contextlib import suppress
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.errors import MusterError
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._families.inspectors import inspect

OPTIONS = {
    "stages": {"type": "list", "elements": "str"},
    "installed": {"type": "bool"},
    "family": {"default": "slurm"},
    "member": {"type": "dict"},
    "live": {"type": "dict"},
    "later": {"type": "list", "elements": "dict"},
}


def look(module: AnsibleModule) -> dict[str, Any]:
    """Steps that are due may change what a later family finds, and a later family's fault waits for its turn."""
    runner, clock, ahead = Runner(module.log), Clock(), {}
    found = last = inspect(module.params, runner, clock)
    with suppress(MusterError, OSError):
        for each in module.params["later"]:
            if any(last["steps"].values()):
                break
            last = ahead[each["family"]] = inspect(each, runner, clock)
    return {"clock": clock.now(), **found, "ahead": ahead}


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    report(module, lambda: look(module))


if __name__ == "__main__":
    main()
