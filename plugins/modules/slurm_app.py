#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_app
short_description: Start, connect to, stop and prune interactive app sessions
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - A session is a Slurm job that runs an app from the catalogue of the role C(apps). Run this on a host of that role.
  - With V(connected) the result holds a password, so the task hides its own output.
options:
  state:
    description: What to do.
    type: str
    default: started
    choices:
      started: Start a session of O(app). One with that O(name) is started only once, even if it has ended.
      connected: Return how to get in. A desktop gets a new password, which ends the one before.
      stopped: End the session's job, and wait until it is gone.
      pruned: Delete the folders of ended sessions.
  user: {description: Whose sessions. It needs root. By default the task's own user., type: str}
  name: {description: The session. By default a new one gets a random name., type: str}
  app: {description: The app's id., type: str}
  attributes: {description: The app's own settings. Each reaches it as text., type: dict, default: {}}
  account: {description: The Slurm account., type: str}
  partition: {description: The partition., type: str}
  qos: {description: The QOS., type: str}
  cores: {description: How many CPUs., type: int}
  memory: {description: As C(sbatch --mem) takes it., type: str}
  gpus: {description: As C(sbatch --gpus) takes it., type: str}
  time: {description: The time limit as C(sbatch --time) takes it. Quote one that has a colon., type: str}
  wait: {description: Whether to wait until a started session is ready., type: bool, default: false}
  wait_timeout: {description: The longest wait in seconds. The session stays after it., type: int, default: 600}
  older_than_days: {description: How long ago a pruned session must have ended., type: float, default: 7}
attributes:
  check_mode: {description: Can say what it would change without changing it., support: full}
  diff_mode: {description: Shows what it changed., support: none}
seealso:
  - module: muster.hpc.slurm_app_info
"""

EXAMPLES = r"""
- name: Start a notebook for the course
  muster.hpc.slurm_app:
    user: alice
    app: jupyterlab
    name: course
    cores: 4
    time: "4:00:00"
    wait: true

- name: Get its address and password
  muster.hpc.slurm_app:
    user: alice
    name: course
    state: connected
  register: notebook
"""

RETURN = r"""
session:
  description: The session, as M(muster.hpc.slurm_app_info) lists it.
  returned: with O(state=started)
  type: dict
connection:
  description: Its C(host), C(port), C(password), C(form), C(url) and C(ssh) line, and a desktop's C(vnc_port).
  returned: with O(state=connected)
  type: dict
pruned:
  description: The sessions that were deleted.
  returned: with O(state=pruned)
  type: list
  elements: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._families.apps.as_user import AppRequest, as_user, change

OPTIONS = {
    "state": {"default": "started", "choices": ["started", "connected", "stopped", "pruned"]},
    **{name: {} for name in ("user", "name", "app", "account", "partition", "qos", "memory", "gpus", "time")},
    "attributes": {"type": "dict", "default": {}},
    "cores": {"type": "int"},
    "wait": {"type": "bool", "default": False},
    "wait_timeout": {"type": "int", "default": 600},
    "older_than_days": {"type": "float", "default": 7},
}
REQUIRED = [("state", "started", ["app"]), ("state", "connected", ["name"]), ("state", "stopped", ["name"])]


def main() -> None:
    module = AnsibleModule(OPTIONS, required_if=REQUIRED, supports_check_mode=True)
    user, asked, dry_run = module.params["user"], AppRequest.of(module.params), module.check_mode
    report(module, lambda: as_user(user, lambda sessions, runner: change(sessions, asked, runner, dry_run)))


if __name__ == "__main__":
    main()
