"""The `muster` command: the library as one zipapp, byte for byte the same wherever it is built."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

from ansible import constants

from ..module_utils._core.files import digest, write_atomically

_LIBRARY = Path(__file__).resolve().parents[1] / "module_utils"
_MAIN = b"""import sys

from muster._cli.main import main

sys.exit(main(sys.argv[1:], sys.stdout, sys.stderr))
"""


def zipapp() -> bytes:
    sources = {f"muster/{path.relative_to(_LIBRARY)}": path.read_bytes() for path in _LIBRARY.rglob("*.py")}
    packages = {f"{folder}/__init__.py": b"" for name in sources for folder in list(Path(name).parents)[:-1]}
    stream = io.BytesIO()
    # -I keeps the caller's PYTHONPATH and own packages out of a program that root runs.
    stream.write(b"#!/usr/bin/python3 -I\n")
    # Stored and not compressed, since zlib's output differs between its versions.
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in sorted({**packages, **sources, "__main__.py": _MAIN}.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()


def staged_program() -> dict[str, str]:
    """A manifest's Program, in the folder that Ansible removes when the run ends."""
    content, path = zipapp(), Path(constants.DEFAULT_LOCAL_TMP, "muster")
    write_atomically(path, content, 0o600)
    return {"source": str(path), "digest": digest(content)}
