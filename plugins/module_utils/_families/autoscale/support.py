"""An archive of what the autoscaler sees, for whoever is asked to help. It holds no secret and no job's text."""

from __future__ import annotations

import io
import json
import os
import tarfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError
from ..._drivers.cyclecloud.replies import without_secrets


def write_archive(path: Path, parts: Mapping[str, Callable[[], Any]], password: str) -> None:
    """Writes the parts to a new tar file.

    One that cannot be read holds its error, since that is when the archive is needed.
    """
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with os.fdopen(descriptor, "wb") as stream, tarfile.open(fileobj=stream, mode="w:gz") as archive:
        for name, read in parts.items():
            try:
                found = read()
            except (MusterError, OSError) as fault:
                found = {"error": str(fault)}
            if not isinstance(found, str):
                found = json.dumps(without_secrets(json.loads(json.dumps(found, default=sorted))), indent=1)
            for form in (password, json.dumps(password)[1:-1]):
                found = found.replace(form, "(hidden)")
            member = tarfile.TarInfo(f"support/{name}")
            member.size = len(found.encode())
            archive.addfile(member, io.BytesIO(found.encode()))
