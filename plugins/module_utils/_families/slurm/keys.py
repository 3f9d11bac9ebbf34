"""The cluster's munge and JWT keys. Their master copies lie beside the record, and are made once."""

from __future__ import annotations

import base64
import binascii
import secrets
from collections.abc import Mapping
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import digest, make_folder, write_atomically
from .head import Head, make_state_folder
from .record import RECORD_FILE

MUNGE_KEY_PATH = "/etc/munge/munge.key"
# munged takes 32 to 1024 bytes, and HS256 wants at least 32.
_SIZES = {"munge": 128, "jwt": 32}
KEY_NAMES = tuple(_SIZES)


def decode_key(text: str, variable: str) -> bytes:
    try:
        key = base64.b64decode("".join(text.split()), validate=True)
    except (binascii.Error, ValueError):
        key = b""
    if not 32 <= len(key) <= 1024:
        raise MusterError(f"{variable} is not 32 to 1024 bytes in base64. Give the output of `base64 -w0 KEYFILE`.")
    return key


def new_key(name: str) -> bytes:
    return secrets.token_bytes(_SIZES[name])


def read_keys(home: Path) -> dict[str, bytes]:
    return {name: path.read_bytes() for name in KEY_NAMES if (path := home / f"{name}.key").exists()}


def make_keys(head: Head, state_folder: str, owner: str, supplied: Mapping[str, bytes]) -> bool:
    with head.locked():
        home = head.home(state_folder)
        missing = [name for name in KEY_NAMES if name not in read_keys(home)]
        if (home / RECORD_FILE).exists() and set(missing) - supplied.keys():
            raise MusterError(
                f"{home}/{missing[0]}.key is gone, and a new key would cut off every running job. "
                f"Copy it back from a host that has it, or supply it as slurm_{missing[0]}_key."
            )
        make_state_folder(home.parent, owner)
        make_folder(home, 0o700)
        for name in missing:
            write_atomically(home / f"{name}.key", supplied.get(name) or new_key(name), 0o600)
        head.point_at(home)
        return bool(missing)


def state_witness(home: Path) -> str:
    """A digest that is equal only on hosts that see the same state folder.

    A copy differs, since nothing can set a file's ctime.
    """
    key = home / "munge.key"
    return digest(key.read_bytes() + str(int(key.stat().st_ctime)).encode()) if key.exists() else ""
