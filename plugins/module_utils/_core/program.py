"""The library as one zipapp, byte for byte the same wherever it is built. It is also the `muster` command."""

from __future__ import annotations

import io
import zipfile
from pathlib import Path

LIBRARY = Path(__file__).resolve().parents[1]
# Python keeps no bytecode of a zip file. A run leaves this same library unpacked, where it can.
_MAIN = b"""import hashlib
import os
import sys

with open(sys.path[0], "rb") as program:
    unpacked = "/run/muster-cache/" + hashlib.sha256(program.read()).hexdigest()
if os.access(unpacked, os.R_OK):
    sys.path.insert(0, unpacked)

from muster._cli.main import main

sys.exit(main(sys.argv[1:], sys.stdout, sys.stderr))
"""


def zipapp() -> bytes:
    sources = {f"muster/{path.relative_to(LIBRARY)}": path.read_bytes() for path in LIBRARY.rglob("*.py")}
    packages = {f"{folder}/__init__.py": b"" for name in sources for folder in list(Path(name).parents)[:-1]}
    stream = io.BytesIO()
    # -I keeps the caller's PYTHONPATH and own packages out of a program that root runs.
    stream.write(b"#!/usr/bin/python3 -I\n")
    # Stored and not compressed, since zlib's output differs between its versions.
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in sorted({**packages, **sources, "__main__.py": _MAIN}.items()):
            archive.writestr(zipfile.ZipInfo(name), content)
    return stream.getvalue()
