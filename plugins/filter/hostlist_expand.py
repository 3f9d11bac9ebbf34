# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: hostlist_expand
short_description: Expand a Slurm host list into names
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Gives the names in the order written, as C(scontrol show hostnames) does. A name may have several brackets.
  - A list of more than 100,000 names is refused before any is made.
options:
  _input:
    description: A host list, with commas or white space between its items.
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Expand a range and a lone name
  ansible.builtin.assert:
    that: "'c[09-10],gpu' | muster.hpc.hostlist_expand == ['c09', 'c10', 'gpu']"
"""

RETURN = r"""
_value:
  description: The host names.
  type: list
  elements: str
"""

from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._core.errors import MusterError
from ..module_utils._core.hostlist import expand


def hostlist_expand(hostlist: Any) -> list[str]:
    if not isinstance(hostlist, str):
        raise AnsibleFilterError(f"hostlist_expand takes text such as node[01-04], and was given {hostlist!r}.")
    try:
        return expand(hostlist)
    except MusterError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"hostlist_expand": hostlist_expand}
