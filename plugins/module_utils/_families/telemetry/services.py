"""What telemetry's services share."""

from __future__ import annotations

import json
from typing import Any

from ..._core.codec import encode
from ..._engine.resources.base import HEADER
from ..._engine.resources.files import File
from ..._host import tls_files
from .config import FOLDER
from .login import NAME, Login

CONFINED = ("ProtectSystem=strict", "ProtectHome=yes", "PrivateTmp=yes", "ProtectControlGroups=yes", "UMask=0077")
# No seccomp option is used: with one, systemd 257 cannot start a user's service in an unprivileged container.
WITHOUT_PRIVILEGES = ("NoNewPrivileges=yes", "CapabilityBoundingSet=", "ProtectProc=invisible")
RESTARTED = ("Restart=always", "RestartSec=2")
READS_THE_KEY = f"SupplementaryGroups={tls_files.USER}"
WEB_CONFIG = f"{FOLDER}/web.yml"


def web_config(login: Login) -> File:
    """For Prometheus and node exporter, which read it and its files anew for each connection."""
    settings = {
        "tls_server_config": {"cert_file": tls_files.CERTIFICATE, "key_file": tls_files.KEY},
        "basic_auth_users": {NAME: login.bcrypt},
    }
    return File(WEB_CONFIG, HEADER + as_json(settings), tls_files.USER, "0440")


def as_json(value: Any) -> str:
    """It is YAML too."""
    return json.dumps(encode(value), indent=1, sort_keys=True) + "\n"
