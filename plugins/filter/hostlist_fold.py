# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
name: hostlist_fold
short_description: Fold host names into a Slurm host list
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Sorts the names, drops repeats, and folds trailing numbers into ranges. Leading zeros are kept.
  - P(muster.hpc.hostlist_expand#filter) gives back exactly the same names.
options:
  _input:
    description: Host names. None may hold a bracket, a comma or white space.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Fold names that differ in their padding
  ansible.builtin.assert:
    that: "['c002', 'c001', 'c09', 'gpu'] | muster.hpc.hostlist_fold == 'c[09,001-002],gpu'"
"""

RETURN = r"""
_value:
  description: The host list, which is empty for no names.
  type: str
"""

from collections.abc import Iterable
from typing import Any

from ansible.errors import AnsibleFilterError

from ..module_utils._core.errors import MusterError
from ..module_utils._core.hostlist import fold


def hostlist_fold(names: Any) -> str:
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    for name in listed:
        if not isinstance(name, str):
            raise AnsibleFilterError(f"hostlist_fold takes a list of host names, and was given {name!r}.")
    try:
        return fold(listed)
    except MusterError as error:
        raise AnsibleFilterError(str(error)) from None


class FilterModule:
    def filters(self) -> dict[str, Any]:
        return {"hostlist_fold": hostlist_fold}
