#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _inventory
short_description: Check one family's part of the inventory (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - An action that contacts no host. Its result has what each host of the run is to that family.
options:
  family: {description: Whose groups and variables., type: str, required: true}
"""

EXAMPLES = r"""
- name: Check the inventory
  muster.hpc._inventory:
    family: slurm
  run_once: true
  register: muster_slurm
"""
