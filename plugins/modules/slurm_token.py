#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_token
short_description: Get a token for Slurm's REST API
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Gets a JSON Web Token from C(scontrol token), on any host of the cluster.
  - The result is hidden as if the task had C(no_log), at any verbosity, and can still be registered.
  - Pass it on only to a task that has C(no_log), or in an option that is itself marked C(no_log).
    C(set_fact) and C(environment) show it.
extends_documentation_fragment:
  - muster.hpc._slurm
  - muster.hpc._attributes
attributes:
  check_mode:
    details: A cached token that is still good is returned. No new one is made.
  diff_mode:
    details: The result has a diff that says whose token was cached. Ansible hides it with the rest.
options:
  user:
    description:
      - Whom the token stands for. By default, the user that runs the module. Only root and SlurmUser may name another.
      - A token for root or SlurmUser can act as anyone.
    type: str
  lifespan:
    description: How many seconds a new token is good for.
    type: int
    default: 1800
  cache:
    description:
      - A file on the managed host that keeps the token, with mode 0600. Tasks may share it at the same time.
      - Its token is replaced when it is within O(margin) of its expiry, damaged, readable by others, for another user,
        or refused by slurmctld.
    type: path
  margin:
    description:
      - How many seconds before its expiry a cached token is replaced. By default 60, or half a short O(lifespan).
    type: int
  retries:
    description: How often to try again, 2 seconds apart, when no token is given.
    type: int
    default: 3
"""

EXAMPLES = r"""
- name: Get a token, or reuse the one from the last run
  muster.hpc.slurm_token:
    user: researcher
    lifespan: 3600
    cache: /root/.cache/muster/researcher.jwt
  register: login

- name: List the nodes through slurmrestd
  ansible.builtin.uri:
    url: https://localhost:6820/slurm/v0.0.42/nodes
    ca_path: /etc/muster/tls/authority.crt
    headers:
      X-SLURM-USER-NAME: "{{ login.user }}"
      X-SLURM-USER-TOKEN: "{{ login.token }}"
  no_log: true
  register: answer
"""

RETURN = r"""
token:
  description: The token.
  returned: success, except where check mode would need a new one
  type: str
user:
  description: Whom it stands for.
  returned: success
  type: str
expires:
  description: When it expires, as Unix time.
  returned: with RV(token)
  type: int
cached:
  description: Whether it came from O(cache).
  returned: success
  type: bool
"""

import os
import pwd
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils._core.clock import Clock
from ..module_utils._core.reporting import report
from ..module_utils._drivers.slurm.client import Slurm
from ..module_utils._drivers.slurm.token import TokenSource
from ..module_utils._families.slurm.options import SLURM_OPTIONS, slurm_installation

OPTIONS = {
    "user": {},
    "lifespan": {"type": "int", "default": 1800},
    "cache": {"type": "path"},
    "margin": {"type": "int"},
    "retries": {"type": "int", "default": 3},
}


def fetch(module: AnsibleModule) -> dict[str, Any]:
    given = module.params
    user = given["user"] or pwd.getpwuid(os.geteuid()).pw_name
    margin = min(60, given["lifespan"] // 2) if given["margin"] is None else given["margin"]
    source = TokenSource(Slurm(slurm_installation(module)), Clock(), user, given["lifespan"], margin, given["retries"])
    return source.result(given["cache"] and Path(given["cache"]), module.check_mode)


def main() -> None:
    module = AnsibleModule({**OPTIONS, **SLURM_OPTIONS}, supports_check_mode=True)
    report(module, lambda: fetch(module))


if __name__ == "__main__":
    main()
