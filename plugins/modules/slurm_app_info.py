#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_app_info
short_description: List the interactive apps and a user's sessions
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - It asks Slurm once, and returns no password. Run it on a host of the role C(apps).
options:
  user: {description: Whose sessions. It needs root. By default the task's own user., type: str}
  name: {description: Only this session. It fails if there is none., type: str}
attributes:
  check_mode: {description: Changes nothing., support: full}
  diff_mode: {description: Changes nothing., support: none}
"""

EXAMPLES = r"""
- name: List a user's sessions
  muster.hpc.slurm_app_info:
    user: alice
  register: found
"""

RETURN = r"""
apps:
  description: By id, each app's C(name), C(type) and C(attributes).
  returned: success
  type: dict
sessions:
  description: The sessions, by name.
  returned: success
  type: list
  elements: dict
  contains:
    id: {description: Its name., type: str}
    app: {description: Its app., type: str}
    job_id: {description: Its job., type: int}
    submit_time: {description: In Unix seconds., type: int}
    state: {description: Slurm's. V(ENDED) once the job is gone. V(UNKNOWN) when Slurm does not answer., type: str}
    run_seconds: {description: How long it has run., type: int}
    limit_seconds: {description: Its time limit., type: int}
    folder: {description: Its private folder., type: str}
    ready: {description: Whether its own app answers., type: bool}
    why: {description: Why it is not ready., type: str}
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.reporting import report
from ..module_utils._families.apps.as_user import as_user, overview


def main() -> None:
    module = AnsibleModule({"user": {}, "name": {}}, supports_check_mode=True)
    report(
        module,
        lambda: as_user(module.params["user"], lambda sessions, runner: overview(sessions, module.params["name"])),
    )


if __name__ == "__main__":
    main()
