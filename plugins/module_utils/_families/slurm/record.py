"""The record in Slurm's state folder: all that is needed to write the configuration again without an inventory."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import field
from pathlib import Path
from typing import Any, Optional

from ..._core import stored
from ..._core.codec import DecodeError, Format
from ..._core.files import write_atomically
from ..._core.records import dataclass
from ..._drivers.slurm.installation import Hardware
from ..._host.gpus import Gpu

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
class Scratch:
    """What jobs can ask for with --tmp."""

    path: str
    megabytes: int


@dataclass(frozen=True)
class NodeDefinition:
    address: str
    hardware: Hardware | None = None
    gpus: tuple[Gpu, ...] = ()
    memory_margin: int = DEFAULT_MEMORY_MARGIN
    conf: StoredSettings = field(default_factory=dict)
    gres_conf: tuple[StoredSettings, ...] = ()
    scratch: Scratch | None = None


@dataclass(frozen=True)
class Needs:
    """What slurm.conf must have for the declared accounts to take effect."""

    enforce: list[str] = field(default_factory=list)  # words of AccountingStorageEnforce
    weights: list[str] = field(default_factory=list)  # such as PriorityWeightQOS
    resources: list[str] = field(default_factory=list)  # to track, such as gres/gpu
    preemption: bool = False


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
    script_digests: dict[str, str] = field(default_factory=dict)  # by variable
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
    needs: Needs = field(default_factory=Needs)
    # The uids of those who have left cluster_users.
    barred: tuple[int, ...] = ()
    has_accountless_jobs: bool = False
    # By name, the lines of acct_gather.conf, job_container.conf, mpi.conf and oci.conf.
    more_files: dict[str, tuple[StoredSettings, ...]] = field(default_factory=dict)
    # None on a first build, until it is known whether this Slurm can.
    private_tmp: bool | None = False
    has_modules: bool = False


class _RecordFormat(Format[Record]):
    def decode(self, data: Any, where: object) -> Record:
        # What cannot be corrected is reported by the codec.
        with suppress(KeyError, TypeError, ValueError, AttributeError):
            for node in (*data["nodes"].values(), *data["removed"].values()):
                _correct_types(node)
        record = super().decode(data, where)
        # Every field has a default, and a record that has lost these must not pass for an empty cluster.
        if missing := {"controllers", "partitions", "nodes", "removed"} - data.keys():
            raise DecodeError(f"{min(missing)} is missing")
        return record


def _correct_types(node: dict[str, Any]) -> None:
    """Converts the values that earlier releases stored as the inventory gave them, such as `type: 3090`."""
    node["memory_margin"] = int(node["memory_margin"])
    for gpu in node["gpus"]:
        gpu.update(file=str(gpu["file"]), type=str(gpu["type"] or ""))
        if gpu["socket"] is not None:
            gpu["socket"] = int(gpu["socket"])


RECORD_FORMAT = _RecordFormat(Record)


def load_record(home: Path) -> Record | None:
    path = home / RECORD_FILE
    return stored.load(path, RECORD_FORMAT, f"Restore it, or copy {path}.previous over it.")


def save_record(home: Path, record: Record) -> None:
    path = home / RECORD_FILE
    if path.exists():
        write_atomically(path.with_name(f"{RECORD_FILE}.previous"), path.read_bytes(), 0o600)
    stored.save(path, RECORD_FORMAT, record)
