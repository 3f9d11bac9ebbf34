"""Which upgrades Slurm supports."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...._core.errors import MusterError, some_of
from ...._core.hostlist import fold
from ...._drivers.slurm.installation import release_of

Release = tuple[int, int]
_IRREGULAR = ((20, 2), (20, 11), (21, 8), (22, 5), (23, 2), (23, 11))
_FIRST_WITH_THREE = (24, 11)


def shown(release: Release) -> str:
    return f"{release[0]}.{release[1]:02}"


def _releases(last: Release) -> list[Release]:
    """From 2024 on there is one each May and each November."""
    regular = [(year, month) for year in range(24, last[0] + 1) for month in (5, 11)]
    return [release for release in (*_IRREGULAR, *regular) if release <= last]


def window(target: Release) -> list[Release]:
    """The releases whose state and messages `target` can read, itself included."""
    return _releases(target)[-4 if target >= _FIRST_WITH_THREE else -3 :]


def checked_target(text: str) -> Release:
    if not re.fullmatch(r"\d\d\.\d\d(\.\d{1,3})?", text) or release_of(text) not in _releases(release_of(text)):
        raise MusterError(f"upgrade_to is {text!r}, which is no release of Slurm. Give one such as 24.11 or 24.11.5.")
    return release_of(text)


def check_jump(who: str, version: str, to: str) -> None:
    old, new = release_of(version), release_of(to)
    if old > new or (to.count(".") == 2 and _numbers(version) > _numbers(to)):
        raise MusterError(
            f"Refused: {who} has Slurm {version}, and Slurm cannot go back to {to}. "
            "To undo an upgrade, run the playbook go_back."
        )
    if old not in window(new):
        between = [release for release in _releases(new) if old in window(release)] or window(new)[:1]
        raise MusterError(
            f"Refused: {who} has Slurm {version}, and {shown(new)} upgrades only from "
            f"{', '.join(map(shown, window(new)[:-1]))}. Nothing is changed. Upgrade to {shown(between[-1])} first."
        )


def check_jumps(versions: Mapping[str, str], to: str) -> None:
    for version in sorted(set(versions.values())):
        check_jump(fold(name for name, each in versions.items() if each == version), version, to)


def check_running_steps(started: Mapping[str, int], history: Sequence[tuple[float, str]], to: str) -> None:
    """A job keeps the slurmstepd that it started with. `history` says until when each old version ran."""
    for until, version in history:
        if release_of(version) not in window(release_of(to)) and (
            jobs := [job for job, moment in started.items() if moment < until]
        ):
            raise MusterError(
                f"Refused: job {some_of(jobs)} started under Slurm {version}, which {to} cannot talk to. "
                "Run again when it has ended."
            )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
