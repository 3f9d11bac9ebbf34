"""CycleCloud's own autoscalers, as far as they show outside the scheduler."""

from __future__ import annotations

import re
from pathlib import Path

from ..._core.files import read_text

_CRONTABS = ("etc/crontab", "etc/cron.d/*", "var/spool/cron/*", "var/spool/cron/crontabs/*")
_CYCLE = re.compile(r"(?m)^[^#\n]*(\b(azpbs|azge)\b[^#\n]*\bautoscale\b|azslurm|return_to_idle\.sh)")


def cron_jobs(root: Path = Path("/")) -> list[str]:
    files = (path for pattern in _CRONTABS for path in sorted(root.glob(pattern)) if path.is_file())
    # cron skips a file in cron.d that is named as a backup is.
    active = (path for path in files if not path.name.endswith(("~", ".bak", ".disabled", ".rpmsave", ".dpkg-old")))
    found = [f"a cron job in {path}" for path in active if _CYCLE.search(read_text(path) or "")]
    if (root / "etc/systemd/system/multi-user.target.wants/azslurmd.service").is_symlink():
        found.append("the service azslurmd")
    return found
