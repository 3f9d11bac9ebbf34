#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _apps_storage
short_description: Warn if the hosts do not share the session folder (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - An action that contacts no host.
"""

EXAMPLES = r"""
- name: See that the session folder is shared
  muster.hpc._apps_storage:
  run_once: true
"""
