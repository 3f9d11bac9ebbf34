"""A copy of slurmctld's saved state."""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from ...._core.files import give_to, make_folder
from ...._core.records import dataclass

# slurmctld keeps this copy of the accounts, QOS and limits for the times when slurmdbd is down. A shadow runs on it.
ACCOUNTS_FILE = "assoc_mgr_state"
# Seconds between two saves of it.
ACCOUNTS_SAVED_EVERY = 300
# A trigger names a program to run.
_LEFT_OUT = ("trigger_state", "heartbeat", "core")
_FIRST_WITH_CLUSTER_ID = (24, 11)
# No job runs in a shadow, so users' scripts and environments, which can take gigabytes, are not read.
_STAND_INS = {"script": b"#!/bin/sh\n\0", "environment": struct.pack("=I", 1) + b"SHADOW=1\0"}


@dataclass(frozen=True)
class State:
    """It is read once, so that two shadows start from the very same queue. The empty one is that of a new cluster."""

    files: dict[str, bytes]
    job_folders: list[str]

    @classmethod
    def read(cls, folder: Path) -> State:
        names = {path.name.removesuffix(".old") for path in folder.glob("*") if path.is_file()}
        found = {name: _read(folder / name) for name in names if _is_state(name)}
        files = {name: content for name, content in found.items() if content is not None}
        # After the queue, since slurmctld fails a queued job that has no folder. A Path for each would be slow.
        listed = {path.name: os.listdir(path) for path in folder.glob("hash.*") if path.is_dir()}  # noqa: PTH208
        return cls(files, [f"{name}/{job}" for name, jobs in listed.items() for job in jobs if job.startswith("job.")])

    @classmethod
    def in_archive(cls, path: Path) -> State:
        """That of a backup."""
        import tarfile

        files, job_folders = {}, []
        with tarfile.open(path, "r|gz") as archive:
            for member in archive:
                top, _slash, name = member.name.partition("/")
                if top == "state" and re.fullmatch(r"hash\.[0-9]/job\.[0-9]+", name):
                    job_folders.append(name)
                elif top == "state" and "/" not in name and _is_state(name) and (stream := archive.extractfile(member)):
                    files[name] = stream.read()
        return cls(files, job_folders)

    def with_folders_of(self, job_ids: Collection[int]) -> State:
        """slurmctld fails every other queued batch job as it loads them, the quickest way to be rid of them."""
        names = {f"job.{number}" for number in job_ids}
        return replace(self, job_folders=[each for each in self.job_folders if each.partition("/")[2] in names])

    def without_queue(self) -> State:
        return State({name: content for name, content in self.files.items() if name != "job_state"}, [])

    def without_nodes(self, names: Collection[str]) -> State:
        """slurmctld then takes these as slurm.conf has them. It passes over a saved node of an unknown name."""
        saved = self.files.get("node_state", b"")
        for name in map(str.encode, names):
            length = struct.pack("!I", len(name) + 1)
            saved = saved.replace(length + name + b"\0", length + b"_" + name[1:] + b"\0")
        return replace(self, files={**self.files, "node_state": saved}) if saved else self

    def write(self, folder: Path, owner: str, release: tuple[int, int]) -> None:
        """`release` is that of the slurmctld which will read it."""
        make_folder(folder, 0o700, owner)
        files = dict(self.files)
        if release >= _FIRST_WITH_CLUSTER_ID and b"|" not in files.get("clustername", b"|"):
            # With no id from an earlier start, slurmctld would wait for slurmdbd to give it one.
            files["clustername"] += b"|2"
        for name, content in {**files, **_STAND_INS}.items():
            (folder / name).write_bytes(content)
            give_to(folder / name, owner)
        ids = folder.stat().st_uid, folder.stat().st_gid
        for name in sorted({*self.job_folders, *(each.partition("/")[0] for each in self.job_folders)}):
            (folder / name).mkdir()
            os.chown(folder / name, *ids)
        for name in self.job_folders:
            for stand_in in _STAND_INS:
                os.link(folder / stand_in, folder / name / stand_in)


def _is_state(name: str) -> bool:
    """Slurm's names have no ending. This leaves out keys, dumps, and the messages that wait for slurmdbd."""
    return "." not in name and name not in _LEFT_OUT


def _read(path: Path) -> bytes | None:
    """slurmctld replaces a file in several steps, and falls back on the older one itself."""
    for each in (path, path.with_suffix(".old")):
        try:
            return each.read_bytes()
        except FileNotFoundError:
            continue
    return None
