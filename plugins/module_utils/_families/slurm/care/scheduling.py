"""Keeps slurmctld from starting queued jobs while a restore brings its queue up to date."""

from __future__ import annotations

from pathlib import Path

from ...._core.files import make_folder, write_atomically
from ..head import Head

DROP_IN = Path("/etc/systemd/system/slurmctld.service.d/muster-restore.conf")
CONF_FILE, OPTIONS_FILE = "slurm.conf.restoring", "slurmctld.restoring"


def switch_off(head: Head, slurm_conf: str, scheduler_parameters: str) -> None:
    """It holds whoever starts slurmctld, a reboot too. Slurm takes the last of a key, and the first of an option."""
    folder = head.installation.conf_dir
    parameters = ",".join(filter(None, ["sched_interval=-1", "bf_interval=-1", scheduler_parameters]))
    # The jobs which are cancelled are soon forgotten. No node is given up for when the state says it last answered.
    paused = f"{slurm_conf}\nMinJobAge=2\nSlurmdTimeout=0\nSchedulerParameters={parameters}\n"
    write_atomically(folder / CONF_FILE, paused.encode(), 0o644)
    write_atomically(folder / OPTIONS_FILE, f'SLURMCTLD_OPTIONS="-f {folder / CONF_FILE}"\n'.encode(), 0o644)
    make_folder(DROP_IN.parent, 0o755)
    write_atomically(DROP_IN, f"[Service]\nEnvironmentFile={folder / OPTIONS_FILE}\n".encode(), 0o644)
    head.systemd.reload_units()


def switch_on(head: Head) -> None:
    """From slurmctld's next start."""
    for path in (DROP_IN, head.installation.conf_dir / OPTIONS_FILE, head.installation.conf_dir / CONF_FILE):
        path.unlink(missing_ok=True)
    head.systemd.reload_units()
