"""Node exporter, on every host."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from ..._core.files import read_text
from ..._core.runner import SYSTEM_PATH
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Resource
from ..._engine.resources.files import File
from ..._engine.resources.services import UNIT_FOLDER, Service
from ..._engine.resources.system import Command
from ..._host.network import connection_fault
from ..._host.tls_files import EXPIRY
from .services import READS_THE_KEY, WEB_CONFIG
from .spec import EXPORTER_PORT

NAME = "prometheus-node-exporter"
_DROP_IN = f"{UNIT_FOLDER}/{NAME}.service.d/muster.conf"
_EXPIRY_LINK = Path("/var/lib/prometheus/node-exporter/muster-certificate.prom")


def is_the_sites(installed: Mapping[str, str]) -> bool:
    """`installed` are the versions of the packages that we would install."""
    if installed:
        return bool(re.search(r"(?m)^[^#\n]*--web\.config", read_text(Path("/etc/default", NAME)) or ""))
    return not connection_fault("localhost", EXPORTER_PORT)


def resources(installed: Mapping[str, str]) -> list[Resource]:
    program = shutil.which(NAME, path=SYSTEM_PATH) or shutil.which("node_exporter", path=SYSTEM_PATH)
    # The flag got its longer name in 1.5.
    flag = "--web.config" if any(re.match(r"1\.[0-4]\.", each) for each in installed.values()) else "--web.config.file"
    service = ["[Service]", READS_THE_KEY, "ExecStart=", f"ExecStart={program} $ARGS {flag}={WEB_CONFIG}"]
    stage: list[Resource] = [
        File(_DROP_IN, HEADER + "".join(f"{line}\n" for line in service)),
        Service(NAME, (_DROP_IN,), port=EXPORTER_PORT),
    ]
    if _EXPIRY_LINK.parent.is_dir() and not _EXPIRY_LINK.is_symlink():
        finding = "Node exporter does not say when the certificate ends"
        stage.append(
            Command(["ln", "-sf", str(EXPIRY), str(_EXPIRY_LINK)], finding, Change("write", str(_EXPIRY_LINK)))
        )
    return stage


def leaving() -> list[Resource]:
    return [Service(NAME, running=False)] if Path(_DROP_IN).exists() else []
