#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hpcpack_task
short_description: Run a command on an HPC Pack Linux node through its node manager
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Runs the command once, waits for it, and fails unless it exits with 0. The head's scheduler is not involved.
  - The node reports to a listener on this host, so it must reach this host. That needs C(openssl) here.
extends_documentation_fragment:
  - muster.hpc._hpcpack
  - muster.hpc._hpcpack.node
options:
  state:
    description: With V(ended), end the task O(task_id), or without that the whole job O(job_id).
    type: str
    default: run
    choices: [run, ended]
  command: {description: A line for bash., type: str}
  user: {description: Who runs it. The agent makes a user that is missing and keeps it., type: str}
  admin: {description: Run it as root., type: bool}
  password: {description: The password of a user that the agent makes. It is never checked., type: str}
  private_key: {description: An SSH key that the user has while the job lasts., type: str}
  public_key: {description: Its public half., type: str}
  certificate: {description: The user's certificate in base64., type: str}
  environment: {description: Its variables., type: dict, default: {}}
  chdir: {description: Its working folder. By default the user's home., type: str}
  job_id: {description: A job on that node. A command then runs in it as its user., type: int}
  task_id: {description: The task to end., type: int}
  keep_job: {description: Leave a new job open for more tasks. End it yourself., type: bool, default: false}
  task_timeout: {description: Seconds after which the task is ended., type: int, default: 3600}
  grace_period: {description: Seconds between SIGINT and SIGKILL., type: int, default: 5}
  callback_address: {description: This host as the node reaches it. By default by the route there., type: str}
  callback_port: {description: The listener's port. By default any free one., type: int, default: 0}
"""

EXAMPLES = r"""
- name: Look at a node's disks
  muster.hpc.hpcpack_task:
    node: n1
    admin: true
    command: df -h
  register: disks
"""

RETURN = r"""
rc:
  description: The command's exit status.
  returned: when the node reported it
  type: int
stdout:
  description: All of its output up to 64 MB, with its errors merged in.
  returned: when it was started
  type: str
job_id:
  description: Its job.
  returned: when it was started
  type: int
task_id:
  description: Its task.
  returned: when it was started
  type: int
errors:
  description: Why the task failed.
  returned: when it was started
  type: list
  elements: str
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._families.hpcpack import tasks
from ..module_utils._families.hpcpack.options import CONNECTION_OPTIONS, NODE_OPTIONS, manager_of

OPTIONS = {
    "state": {"default": "run", "choices": ["run", "ended"]},
    **{name: {} for name in ("command", "user", "chdir", "callback_address")},
    **{name: {"no_log": True} for name in ("password", "private_key", "certificate")},
    "public_key": {"no_log": False},
    "admin": {"type": "bool"},
    "environment": {"type": "dict", "default": {}},
    "job_id": {"type": "int"},
    "task_id": {"type": "int"},
    "keep_job": {"type": "bool", "default": False},
    "task_timeout": {"type": "int", "default": 3600},
    "grace_period": {"type": "int", "default": 5},
    "callback_port": {"type": "int", "default": 0},
}


def work(module: AnsibleModule) -> dict[str, Any]:
    asked = tasks.TaskRequest(**{name: module.params[name] for name in OPTIONS if name != "state"})
    if module.params["state"] == "ended":
        return tasks.end(manager_of(module), asked, module.check_mode)
    return tasks.run_task(manager_of(module), asked, Runner(module.log), Clock(), module.check_mode)


def main() -> None:
    module = AnsibleModule(
        {**CONNECTION_OPTIONS, **NODE_OPTIONS, **OPTIONS},
        required_if=[("state", "run", ["command"]), ("state", "ended", ["job_id"])],
        mutually_exclusive=[("user", "admin", "job_id"), ("certificate", "private_key"), ("certificate", "public_key")],
        supports_check_mode=True,
    )
    report(module, lambda: work(module))


if __name__ == "__main__":
    main()
