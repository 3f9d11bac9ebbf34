#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _gate
short_description: Fail a run that is not for this cluster, before its first change (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - An action that contacts no host.
"""

EXAMPLES = r"""
- name: Go on only if nothing speaks against this run
  muster.hpc._gate:
  run_once: true
"""
