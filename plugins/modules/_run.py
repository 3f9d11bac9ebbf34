#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _run
short_description: Take one part of a job (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - An action, which the role C(run) calls.
"""

EXAMPLES = r"""
- name: Look at each host
  muster.hpc._run:
    part: probe
"""
