"""Limits on disk space for users and projects, on ext4 and XFS."""

from __future__ import annotations

import csv
from collections.abc import Mapping
from pathlib import Path

from .._core.errors import MusterError
from .._core.files import read_text
from .._core.records import dataclass
from .._core.runner import Runner
from .mounts import mount_of

USER, PROJECT = "--user", "--project"
# The kilobytes that each home gets, for whoever makes a new one.
HOME_QUOTA = Path("/etc/muster/home-quota")


@dataclass(frozen=True)
class Quota:
    """In kilobytes. A limit of 0 is none."""

    used: int = 0
    limit: int = 0


def home_quota() -> int:
    text = (read_text(HOME_QUOTA) or "").strip()
    return int(text) if text.isdecimal() else 0


def parse_report(printed: str) -> dict[int, Quota]:
    rows = csv.DictReader(line for line in printed.splitlines() if "," in line)
    return {
        int(next(iter(row.values())).lstrip("#")): Quota(int(row["BlockUsed"]), int(row["BlockHardLimit"]))
        for row in rows
    }


def read_quotas(runner: Runner, kind: str, folder: Path) -> dict[int, Quota]:
    """By id, those of the file system that has this folder, or will have it."""
    mount = mount_of(folder.resolve())
    # It counts also where it enforces nothing, so the report alone proves nothing.
    state = runner.run(["quotaon", "--print-state", kind, mount.target])
    if " is on" not in state.stdout or "(accounting)" in state.stdout:
        option = "usrquota" if kind == USER else "prjquota"
        raise MusterError(
            f"{folder} is on {mount.target} ({mount.kind}), which enforces no {kind[2:]} quotas. Mount it with "
            f"{option}. For ext4, first run `tune2fs -O project -Q {option} {mount.source}` while it is unmounted."
        )
    return parse_report(runner.output(["repquota", "--no-names", "--verbose", "--output=csv", kind, mount.target]))


def setting(kind: str, folder: Path, limits: Mapping[int, int]) -> tuple[list[str], str]:
    """The command that sets these limits in kilobytes, and its input."""
    command = ["setquota", "--batch", kind, mount_of(folder.resolve()).target]
    return command, "".join(f"{number} 0 {limit} 0 0\n" for number, limit in limits.items())
