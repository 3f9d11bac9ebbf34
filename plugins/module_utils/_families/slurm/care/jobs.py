"""Slurm's day-two jobs, by the names of their playbooks."""

from __future__ import annotations

from ...._engine.running.job import Job
from .playbook_adopt import Adopt, AdoptFile
from .playbook_backup import Backup
from .playbook_go_back import AcceptUpgrade, GoBack
from .playbook_image import Image
from .playbook_restore import Restore
from .playbook_rotate_keys import RotateKeys
from .playbook_upgrade import Upgrade

JOBS: dict[str, type[Job]] = {
    "accept_upgrade": AcceptUpgrade,
    "adopt": Adopt,
    "adopt_from": AdoptFile,
    "backup": Backup,
    "go_back": GoBack,
    "image": Image,
    "restore": Restore,
    "rotate_keys": RotateKeys,
    "upgrade": Upgrade,
}
