"""Undoes what a change of Slurm's packages does to a host besides its programs."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..._host.package_manager import PackageManager
from .host import DAEMONS

# Where the packages keep files that Muster also writes or removes.
CONF_FOLDER = Path("/etc/slurm")
ROTATION_FOLDER = Path("/etc/logrotate.d")


@contextmanager
def configuration_kept(manager: PackageManager, installed: Sequence[str]) -> Iterator[None]:
    """rpm brings back a slurm.conf that was removed, and renames ours if the next package has none.

    It also gives the packages' folders back to root, and a package that goes disables its unit.
    """
    before = _configuration()
    folders = {path: path.stat() for path in manager.paths(installed) if path.is_dir() and path.stat().st_uid}
    enabled = _enabled_units(manager)
    try:
        yield
    finally:
        for path, inode in sorted(_configuration().items()):
            if path.suffix in (".rpmsave", ".rpmorig") and inode != before.get(path):
                path.replace(path.with_suffix(""))
            elif path not in before and (path.suffix == ".conf" or path == ROTATION_FOLDER / "slurm"):
                path.unlink()
        for path, was in folders.items():
            if path.is_dir():
                os.chown(path, was.st_uid, was.st_gid)
                path.chmod(was.st_mode & 0o7777)
        if disabled := enabled - _enabled_units(manager):
            manager.runner.output(["systemctl", "enable", *sorted(disabled)], changing=True)


def _configuration() -> dict[Path, int]:
    return {path: path.lstat().st_ino for path in (*CONF_FOLDER.glob("*"), *ROTATION_FOLDER.glob("slurm*"))}


def _enabled_units(manager: PackageManager) -> set[str]:
    units = [f"{name}.service" for name in sorted({*DAEMONS.values(), "sackd"})]
    listed = manager.runner.run(["systemctl", "list-unit-files", "--no-legend", *units]).stdout
    return set(re.findall(r"(?m)^(\S+) +enabled\b", listed))
