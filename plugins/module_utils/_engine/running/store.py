"""What the tasks of one run hand to each other. Ansible runs each in a process of its own, so this is a folder.

A registered variable would do too, but reading one host's from another host's task costs as much as a module call.
"""

from __future__ import annotations

import json
import shutil
from pathlib import Path
from typing import Any

from ..._core.codec import Value, decode, encode
from ..._core.errors import MusterError
from ..._core.files import digest
from ..machine import Attachment

# The key of the texts that nothing may print. It has only what the specs there hold anyway.
PRIVATE_TEXTS = "private texts"


class Store:
    """It holds no secret. No two tasks write one key at the same time, since a host's task writes only its own."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._read: dict[tuple[str, ...], Any] = {}

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(0o700)

    def put(self, value: object, *key: str) -> None:
        self._read.pop(key, None)
        # Another host's task may be reading it.
        path = self._path(key)
        staged = path.with_suffix(".new")
        staged.write_text(json.dumps(encode(value)), encoding="ascii")
        staged.replace(path)

    def get(self, kind: type[Value], *key: str) -> Value | None:
        """It is read once for each task, so the caller must not change it."""
        if key not in self._read:
            try:
                self._read[key] = decode(kind, json.loads(self._path(key).read_bytes()))
            except FileNotFoundError:
                self._read[key] = None
        value: Value | None = self._read[key]
        return value

    def require(self, kind: type[Value], *key: str) -> Value:
        value = self.get(kind, *key)
        if value is None:
            raise MusterError(f"This run has lost its note of {' '.join(key)}. Run it again.")
        return value

    def has(self, *key: str) -> bool:
        return self._read.get(key) is not None or self._path(key).exists()

    def attach(self, value: object) -> Attachment:
        text = json.dumps(encode(value), sort_keys=True)
        attachment = Attachment(digest(text.encode()))
        self._path(("attachment", attachment.digest)).write_text(text, encoding="ascii")
        return attachment

    def attached(self, name: str) -> str:
        return self._path(("attachment", name)).read_text(encoding="ascii")

    def _path(self, key: tuple[str, ...]) -> Path:
        # A host's name may hold any character.
        return self._folder / digest(json.dumps(key).encode())
