#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _telemetry
short_description: Take a step of the role telemetry (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - A task gives only O(step). The action fills in the rest.
extends_documentation_fragment:
  - muster.hpc._slurm
options:
  step: {description: What to do., type: str, required: true, choices: [secrets, grant, verify]}
  configs: {description: The settings of the host's collectors., type: list, elements: dict}
  database_url: {description: The URL of PostgreSQL., type: str}
  public_key: {description: The key that may ask for tokens., type: str}
  host_keys: {description: The controller's SSH keys., type: list, elements: str}
  refresh: {description: Whether the last poll is out of date., type: bool}
"""

EXAMPLES = r"""
- name: See a poll succeed
  muster.hpc._telemetry:
    step: verify
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._engine.options import SLURM_OPTIONS, slurm_installation
from ..module_utils._families.telemetry import access
from ..module_utils._families.telemetry.config import Config

OPTIONS = {
    "step": {"required": True, "choices": ["secrets", "grant", "verify"]},
    "configs": {"type": "list", "elements": "dict"},
    "database_url": {"no_log": True},
    "public_key": {"no_log": False},
    "host_keys": {"type": "list", "elements": "str", "no_log": False},
    "refresh": {"type": "bool"},
}


def take_step(module: AnsibleModule) -> dict[str, Any]:
    given, runner, dry_run = module.params, Runner(module.log), module.check_mode
    configs = [Config(**each) for each in given["configs"]]
    if given["step"] == "secrets":
        return access.keep_secrets(runner, given["database_url"], any(each.token_host for each in configs), dry_run)
    if given["step"] == "grant":
        return access.grant(slurm_installation(module), given["public_key"], configs[0].token_lifespan, dry_run)
    return access.verify(runner, Clock(), configs, given["host_keys"], given["refresh"], dry_run)


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    report(module, lambda: take_step(module))


if __name__ == "__main__":
    main()
