"""Slurm's smaller files of Key=Value settings, and the private /tmp for which one of them is."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from ..._core.errors import MusterError
from ..._drivers.slurm.conffile import format_line
from .record import Record, StoredSettings
from .releases import NAMESPACE_KEYS
from .settings import Settings, lines_from_yaml

JOB_CONTAINER = "job_container.conf"
# By the option that gives each. Only job_container.conf is a list of lines.
MORE_FILES = {f"{name}_conf": f"{name}.conf" for name in ("acct_gather", "job_container", "mpi", "oci")}
# Shared lets a job see what is mounted after its start, as by autofs.
_PRIVATE_TMP = ("AutoBasePath=true", "Shared=true", "BasePath=/var/spool/slurm-tmp")
# The first with Shared.
PRIVATE_TMP_RELEASE = (23, 2)


def lines_of(option: str, given: Any, where: str) -> tuple[StoredSettings, ...]:
    if MORE_FILES[option] == JOB_CONTAINER:
        return tuple(line.as_dict() for line in lines_from_yaml(given, where))
    pairs = list(Settings.from_yaml(given, where).pairs())
    if secret := next((key for key, value in pairs if key.lower().endswith("pass")), ""):
        raise MusterError(
            f"{where} has {secret}, and every user can read the files that Muster writes for Slurm. "
            f"Drop the variable, and put {MORE_FILES[option]} in place yourself."
        )
    return tuple({key: [value]} for key, value in pairs)


def merged(record: Record, asked: Mapping[str, Any]) -> dict[str, tuple[StoredSettings, ...]]:
    given = {name: lines_of(key, asked[key], key) for key, name in MORE_FILES.items() if asked.get(key) is not None}
    return {name: lines for name, lines in {**record.more_files, **given}.items() if lines}


def has_private_tmp(record: Record) -> bool:
    """Ours. A site that names a plugin itself has its own."""
    return bool(record.private_tmp) and not any(key in Settings(record.conf) for key in NAMESPACE_KEYS)


def rendered(record: Record, release: tuple[int, int]) -> Iterator[tuple[str, list[str]]]:
    if has_private_tmp(record) and JOB_CONTAINER not in record.more_files:
        yield JOB_CONTAINER, [line for line in _PRIVATE_TMP if release >= PRIVATE_TMP_RELEASE or "Shared" not in line]
    for name, lines in record.more_files.items():
        # Slurm reads a line by its first key, and YAML tools may sort keys.
        ordered = (sorted(Settings(line).pairs(), key=lambda pair: _rank(pair[0])) for line in lines)
        yield name, list(map(format_line, ordered))


def _rank(key: str) -> int:
    return {"nodename": 0, "basepath": 1}.get(key.lower(), 2)
