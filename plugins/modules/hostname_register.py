#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: hostname_register
short_description: Set a host's name, and wait until DNS agrees
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Sets the hostname. On Azure it has the agent publish the name, and where jetpack is present it tells CycleCloud.
  - It then waits until forward and reverse lookups agree with the host's address. On Azure that means DNS itself.
    Elsewhere, a right line in C(/etc/hosts) also does.
  - A line in C(/etc/hosts) that hides the real answer fails the task before anything changes.
  - Publishing bounces the network. The task reconnects, and has the agent publish again if DNS stays silent.
extends_documentation_fragment:
  - muster.hpc._attributes
options:
  name:
    description: The hostname, as RFC 1123 allows it.
    type: str
    required: true
  address:
    description:
      - Which of the host's addresses the name stands for.
      - By default the one that the name already leads to, or else that of the default route.
    type: str
  manage_agent:
    description:
      - Whether to turn on C(Provisioning.MonitorHostName) in C(/etc/waagent.conf), and restart the agent if needed.
      - With V(false) the agent is left alone. A host without that file is taken to be off Azure.
    type: bool
    default: true
  report:
    description: When to tell CycleCloud. V(changed) means after a rename, and whenever DNS did not agree yet.
    type: str
    choices: [changed, always, never]
    default: changed
  wait:
    description: Whether to check the lookups at all.
    type: bool
    default: true
  wait_timeout:
    description: The longest wait for DNS, in seconds, and also for a lost connection.
    type: int
    default: 120
  republish_after:
    description: After how many seconds without effect a publish counts as lost. The agent looks every 30 seconds.
    type: int
    default: 45
"""

EXAMPLES = r"""
- name: Give the host its inventory name
  muster.hpc.hostname_register:
    name: "{{ inventory_hostname }}"
    wait_timeout: 300
"""

RETURN = r"""
name:
  description: The hostname.
  returned: success
  type: str
address:
  description: The address that it stands for.
  returned: success
  type: str
steps:
  description: What was done, in order, since the connection was last lost.
  returned: success, outside check mode
  type: list
  elements: str
  sample: [agent_configured, agent_restarted, renamed, reported, republished]
"""

from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._core.runner import Runner
from ..module_utils._families.hostname.registration import Registration, Wanted

OPTIONS = {
    "name": {"required": True},
    "address": {},
    "manage_agent": {"type": "bool", "default": True},
    "report": {"default": "changed", "choices": ["changed", "always", "never"]},
    "wait": {"type": "bool", "default": True},
    "wait_timeout": {"type": "int", "default": 120},
    "republish_after": {"type": "int", "default": 45},
}


def register(module: AnsibleModule) -> dict[str, Any]:
    wanted = Wanted(**{name: module.params[name] for name in OPTIONS})
    return Registration.on_this_host(wanted, Runner(module.log), Clock()).converge_in_turn(module.check_mode)


def main() -> None:
    module = AnsibleModule(OPTIONS, supports_check_mode=True)
    report(module, lambda: register(module))


if __name__ == "__main__":
    main()
