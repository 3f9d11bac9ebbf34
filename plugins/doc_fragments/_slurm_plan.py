# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations


class ModuleDocFragment:
    DOCUMENTATION = r"""
options:
  allow_stranding:
    description:
      - Whether the change may leave queued jobs unable to start, or make them vanish from the queue.
      - One that would end a running job is refused all the same.
    type: bool
    default: false
  allow_unrehearsed:
    description: Whether any change may go ahead where no shadow slurmctld can be started to rehearse it.
    type: bool
    default: false
"""
