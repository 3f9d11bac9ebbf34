"""The record in Slurm's state folder: all that is needed to write the configuration again without an inventory."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Optional

from ..._core.errors import MusterError
from ..._core.files import read_text, write_atomically
from ..._drivers.slurm.installation import Hardware
from ..._host.gpus import Gpu

FORMAT = 1
RECORD_FILE = "record.json"
# Our folder inside StateSaveLocation, and the link to it beside slurm.conf.
HOME = "muster"
DEFAULT_MEMORY_MARGIN = 3

StoredSettings = dict[str, Optional[list[str]]]


@dataclass(frozen=True)
class Controller:
    name: str
    hostname: str
    address: str


@dataclass(frozen=True)
class NodeDefinition:
    address: str
    hardware: Hardware | None = None
    gpus: tuple[Gpu, ...] = ()
    memory_margin: int = DEFAULT_MEMORY_MARGIN
    conf: StoredSettings = field(default_factory=dict)
    gres_conf: tuple[StoredSettings, ...] = ()

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> NodeDefinition:
        parts = {
            "hardware": stored["hardware"] and Hardware(**stored["hardware"]),
            "gpus": tuple(Gpu(**gpu) for gpu in stored["gpus"]),
            "gres_conf": tuple(stored["gres_conf"]),
        }
        return cls(**{**stored, **parts})


@dataclass(frozen=True)
class PartitionDefinition:
    hosts: str = ""
    conf: StoredSettings = field(default_factory=dict)


@dataclass(frozen=True)
class Record:
    cluster_name: str = "cluster"
    controllers: tuple[Controller, ...] = ()
    database_address: str = ""
    database_port: int = 6819
    configless: bool = True
    confinement: bool = True
    defaults: bool = True
    conf: StoredSettings = field(default_factory=dict)
    cgroup_conf: StoredSettings = field(default_factory=dict)
    topology_conf: tuple[StoredSettings, ...] = ()
    plugstack_conf: tuple[str, ...] = ()
    shared_gres_conf: tuple[str, ...] = ()
    job_submit_lua: str = ""
    partitions: dict[str, PartitionDefinition] = field(default_factory=dict)
    nodes: dict[str, NodeDefinition] = field(default_factory=dict)
    removed: dict[str, NodeDefinition] = field(default_factory=dict)
    # The autoscaler's nodes and partitions.
    cloud: dict[str, Any] = field(default_factory=dict)
    # Our default paths and plugins as they were when the cluster was built.
    built_with: dict[str, str] = field(default_factory=dict)
    # The last configuration that slurmctld came up on.
    files: dict[str, str] = field(default_factory=dict)
    # Goes up with each change that every slurmd needs a restart for.
    slurmd_generation: int = 0
    # Without `defaults`: a change has met a partition that was closed by hand.
    keeps_partition_states: bool = False


def load_record(home: Path) -> Record | None:
    path = home / RECORD_FILE
    text = read_text(path)
    if text is None:
        return None
    try:
        stored = json.loads(text)
        version = stored.pop("format")
        if version != FORMAT:
            raise MusterError(f"{path} has format {version}, and this release reads {FORMAT}. Upgrade muster.hpc.")
        parts = {
            "controllers": tuple(Controller(**each) for each in stored["controllers"]),
            "topology_conf": tuple(stored["topology_conf"]),
            "plugstack_conf": tuple(stored["plugstack_conf"]),
            "shared_gres_conf": tuple(stored["shared_gres_conf"]),
            "partitions": {name: PartitionDefinition(**each) for name, each in stored["partitions"].items()},
            "nodes": {name: NodeDefinition.from_dict(each) for name, each in stored["nodes"].items()},
            "removed": {name: NodeDefinition.from_dict(each) for name, each in stored["removed"].items()},
        }
        return Record(**{**stored, **parts})
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise MusterError(f"{path} is damaged ({error!r}). Restore it, or copy {path}.previous over it.") from None


def save_record(home: Path, record: Record) -> None:
    path = home / RECORD_FILE
    if path.exists():
        write_atomically(path.with_name(f"{RECORD_FILE}.previous"), path.read_bytes(), 0o600)
    write_atomically(path, json.dumps({"format": FORMAT, **vars(record)}, default=vars).encode(), 0o600)
