#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _hpcpack_join
short_description: Join the HPC Pack nodes of the run (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - An action that calls M(muster.hpc.hpcpack_node) once, with every node.
"""

EXAMPLES = r"""
- name: Join the nodes
  muster.hpc._hpcpack_join:
  run_once: true
"""
