#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _doctor
short_description: Examine a host, or gather all findings (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
options:
  step: {description: What to do., type: str, required: true, choices: [examine, report]}
"""

EXAMPLES = r"""
- name: Examine each host
  muster.hpc._doctor:
    step: examine
  register: muster_findings
"""
