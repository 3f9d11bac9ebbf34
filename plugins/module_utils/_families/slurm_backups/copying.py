"""A backup's way to the second host: a line with its name and part, a line with its manifest, and its archive."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import BinaryIO

from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..care.names import NAME
from ..slurm.care.backup import ARCHIVES, verified
from . import keeping
from .keys import HOST_ALIAS
from .spec import COPIES, KEY, KNOWN_HOSTS, USER, BackupHost, Policy

_SECONDS, _LONGEST_MANIFEST = 12 * 3600, 16 << 20
_SSH_FAILED = 255
_SEND = 'head=$1 manifest=$2 archive=$3; shift 3; { echo "$head"; cat "$manifest"; echo; cat "$archive"; } | "$@"'


def send(backup: Path, part: str, host: BackupHost, runner: Runner) -> None:
    options = {
        **{"BatchMode": "yes", "IdentitiesOnly": "yes", "StrictHostKeyChecking": "yes", "HostKeyAlias": HOST_ALIAS},
        **{"UserKnownHostsFile": KNOWN_HOSTS, "ConnectTimeout": 30, "ServerAliveInterval": 60, "Port": host.copy_port},
    }
    ssh = ["ssh", "-T", "-F", "none", "-i", str(KEY), *(f"-o{key}={value}" for key, value in options.items())]
    pieces = [f"{backup.name} {part}", str(backup / f"{part}.json"), str(backup / ARCHIVES[part])]
    reply = runner.run(["sh", "-c", _SEND, "send", *pieces, *ssh, f"{USER}@{host.copy_address}"], timeout=_SECONDS)
    if not reply.status:
        return
    said = reply.words.removeprefix("muster: error: ").rstrip(".")
    fix = (
        f" Let {USER} log in there and run site.yml, or set slurm_backup_copy_to."
        if reply.status == _SSH_FAILED
        else ""
    )
    raise MusterError(f"The backup {backup.name} of the {part} was not copied to {host.copy_host}: {said}.{fix}")


def receive(stream: BinaryIO, policy: Policy, folder: Path = COPIES) -> None:
    name, _space, part = stream.readline(100).decode(errors="replace").strip().partition(" ")
    if not NAME.fullmatch(name) or part not in ARCHIVES:
        raise MusterError("This login takes only a copy of a backup.")
    try:
        staged = keeping.staging(folder, part)
    except OSError as error:
        raise MusterError(f"{folder} cannot be written: {error.strerror}. Run site.yml on that host.") from None
    with keeping.bounded(staged, part, policy):
        (staged / f"{part}.json").write_bytes(stream.readline(_LONGEST_MANIFEST).removesuffix(b"\n"))
        with (staged / ARCHIVES[part]).open("wb") as archive:
            shutil.copyfileobj(stream, archive)
        verified(staged, part)
    keeping.admit(staged, name, part, policy)
