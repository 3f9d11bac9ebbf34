"""What the other hosts need to know of the cluster as it is now. It holds no secret."""

from __future__ import annotations

import json
from dataclasses import field
from pathlib import Path

from ..._core.files import digest
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._host.network import short_hostname
from ..._host.paths import ids_of
from .hardware import device_files, gres_lines
from .head import Head
from .keys import read_keys, state_witness
from .record import Record


@dataclass(frozen=True)
class Live:
    version: str = ""
    running: bool = False
    slurm_ids: list[int] = field(default_factory=list)  # uid and gid
    key_digests: dict[str, str] = field(default_factory=dict)
    state_folder: str = ""
    state_witness: str = ""
    controller_addresses: list[str] = field(default_factory=list)
    controller_names: list[str] = field(default_factory=list)
    # Empty until the first build.
    cluster_name: str = ""
    settings: dict[str, str] = field(default_factory=dict)
    files: dict[str, str] = field(default_factory=dict)
    slurm_conf_digest: str = ""
    # Of the settings that do not come and go with nodes.
    settings_digest: str = ""
    slurmd_generation: int = 0
    nodes: str = ""
    removed: str = ""
    devices: dict[str, list[str]] = field(default_factory=dict)
    # For a dynamic cloud node, which slurm.conf does not describe: what its slurmd says of itself.
    dynamic_conf: str = ""


_SHARED_SETTINGS = (
    *("SlurmctldPort", "SlurmdPort", "SlurmdSpoolDir", "SlurmctldLogFile", "SlurmdLogFile"),
    *("MpiDefault", "AccountingStorageType", "AccountingStorageHost", "AccountingStoragePort", "AuthAltParameters"),
)
FOLLOW_THE_NODES = ("nodeset", "downnodes", "suspendexcnodes", "maxnodecount", "grestypes", "accountingstoragetres")


def survey(head: Head, home: Path, record: Record | None, slurm_user: str) -> Live:
    record = record or Record()
    conf = head.configuration(record.files).conf
    devices = {name: device_files(gres_lines(node)) for name, node in record.nodes.items()}
    lasting = {key: values for key, values in conf.settings.items() if key not in FOLLOW_THE_NODES}
    return Live(
        version=head.installation.version_of("slurmctld") or "",
        running=head.systemd.unit("slurmctld").active,
        slurm_ids=list(ids_of(slurm_user) or ()),
        key_digests={name: digest(key) for name, key in read_keys(home).items()},
        state_folder=str(home.parent),
        state_witness=state_witness(home),
        controller_addresses=[address for name, address in conf.controllers],
        controller_names=[name for name, address in conf.controllers] or [short_hostname()],
        cluster_name=conf.get("ClusterName").lower(),
        settings={key: conf.get(key) for key in _SHARED_SETTINGS if conf.get(key)} | record.script_digests,
        files=record.files,
        slurm_conf_digest=digest(record.files["slurm.conf"].encode()) if record.files else "",
        settings_digest=digest(json.dumps(lasting, sort_keys=True).encode()),
        slurmd_generation=record.slurmd_generation,
        nodes=fold(record.nodes),
        removed=fold(record.removed),
        devices={name: files for name, files in devices.items() if files},
    )
