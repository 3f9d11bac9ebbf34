#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cyclecloud_autoscale
short_description: Run one cycle of the autoscaler
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Starts, joins, drains and deletes CycleCloud nodes for the queue of Slurm, PBS or Grid Engine, once.
  - In check mode it returns the plan, takes no lock and stores nothing.
  - Run it as root on the scheduler's head. It takes turns with the timer of the role C(autoscale).
  - On a Slurm controller that is not the active one, it does nothing, and warns.
requirements:
  - requests
options:
  config:
    description: An C(autoscale.json) on that host, of the role or of CycleCloud's own autoscalers.
    type: path
    default: /etc/muster/autoscale/autoscale.json
  scheduler:
    description: Which one to scale, if the file does not say.
    type: str
    choices: [slurm, pbs, gridengine]
attributes:
  check_mode: {description: Can say what it would change without changing it., support: full}
  diff_mode: {description: Shows what it changed., support: none}
"""

EXAMPLES = r"""
- name: See what the autoscaler would do now
  muster.hpc.cyclecloud_autoscale:
  check_mode: true
  register: plan
"""

RETURN = r"""
actions:
  description: The steps of the cycle.
  returned: when both sides could be read
  type: list
  elements: dict
  sample:
    - {action: create, name: htc/Standard_F2s_v2, reason: for job 7, nodearray: htc, placement_group: ""}
unplaced:
  description: For each job of PBS or Grid Engine that gets no node, how many of its tasks.
  returned: when both sides could be read
  type: dict
errors:
  description: The steps that failed, which fail the task. The others were still taken.
  returned: when both sides could be read
  type: list
  elements: str
"""

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._families.autoscale.assembly import run_cycle, scaler_for
from ..module_utils._families.autoscale.settings import CONFIG_PATH, SCHEDULERS, Settings

OPTIONS = {"config": {"type": "path", "default": str(CONFIG_PATH)}, "scheduler": {"choices": list(SCHEDULERS)}}


def cycle(module: AnsibleModule) -> dict[str, Any]:
    settings = Settings.load(Path(module.params["config"]))
    return run_cycle(scaler_for(settings, module.params["scheduler"], Runner(module.log), Clock()), module.check_mode)


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    report(module, lambda: cycle(module))


if __name__ == "__main__":
    main()
