#!/usr/bin/python
# Copyright (c) the Muster maintainers
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: _call
short_description: Run one function of the library (private)
version_added: 0.1.0
author: Muster maintainers (!UNKNOWN)
description:
  - Private to this collection. It may change or go in any release.
  - It imports nothing of Ansible's, which would be sent and compiled anew for each call. The library is sent once, and
    stays in C(/run/muster-cache) with its bytecode until the host boots.
  - It is given the library's digest, the request, and the library itself if an earlier call said that it lacks that.
"""

EXAMPLES = r"""
- name: Look at each host, through the action that calls this module
  muster.hpc._run:
    part: probe
"""

import sys

# It is the login's folder, from which root must import nothing.
if "" in sys.path:
    sys.path.remove("")

import binascii
import gc
import importlib
import json
import os
import time
import zlib
from contextlib import suppress
from pathlib import Path

ARGUMENTS = r"""<<INCLUDE_ANSIBLE_MODULE_JSON_ARGS>>"""
CACHE = Path("/run/muster-cache")
KEPT_SECONDS = 30 * 86400


def unpack(library: bytes, folder: Path) -> None:
    import shutil
    import tempfile
    import zipfile

    # Anyone may read the code, as the `muster` command goes on to do after it has become another user.
    umask = os.umask(0o022)
    CACHE.mkdir(exist_ok=True)
    # Moved into place whole, since another run may be doing the same.
    with tempfile.TemporaryDirectory(dir=CACHE) as name:
        staged = Path(name, "library")
        staged.mkdir()
        (staged / "program").write_bytes(library)
        with zipfile.ZipFile(staged / "program") as archive:
            archive.extractall(staged)
        (staged / "attachments").mkdir(0o700)
        os.umask(umask)
        try:
            staged.rename(folder)
        except OSError:
            if not folder.exists():
                raise
    for other in sorted(CACHE.glob("?" * 64), key=lambda path: path.stat().st_mtime)[:-2]:
        shutil.rmtree(other, ignore_errors=True)


def forget_unused(attachments: Path) -> None:
    for path in attachments.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - path.stat().st_mtime > KEPT_SECONDS:
                path.unlink()


def call(given: dict[str, str]) -> dict[str, object]:
    folder = CACHE / given["digest"]
    if sys.version_info < (3, 9):  # noqa: UP036
        return {"failed": True, "msg": "requires a minimum of Python version 3.9"}
    if os.geteuid():
        return {"failed": True, "msg": "It needs root. Does the play have become: true?"}
    if not folder.exists():
        if not given.get("library"):
            return {"lacks_library": True}
        try:
            unpack(zlib.decompress(binascii.a2b_base64(given["library"])), folder)
        except OSError as error:
            return {"failed": True, "msg": f"Cannot keep Muster's library in {CACHE}: {error}. Make room there."}
    os.utime(folder)
    forget_unused(folder / "attachments")
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = False
    # Importing makes many objects, and none of them is garbage.
    gc.set_threshold(100_000)
    request = zlib.decompress(binascii.a2b_base64(given["request"])).decode()
    calls = importlib.import_module("muster._engine.calls")
    return {"answer": calls.serve(request, folder / "program", folder / "attachments")}


def main() -> None:
    # Ansible puts the options in the marker's place. Its own tests run this file as it is.
    if ARGUMENTS.startswith("{"):
        sys.stdout.write(json.dumps(call(json.loads(ARGUMENTS))) + "\n")
        # Else Python looks through every object for garbage as it exits.
        gc.freeze()


if __name__ == "__main__":
    main()
