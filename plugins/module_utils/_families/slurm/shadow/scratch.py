"""A folder on disk that is removed however the process ends."""

from __future__ import annotations

import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# /tmp and /var/tmp are often small, or mounted so that no program in them runs.
PARENT = Path("/var/cache")


@contextmanager
def scratch_folder(parent: Path = PARENT) -> Iterator[Path]:
    """A process of its own removes it when our pipe closes, as it also does when we are killed."""
    folder = parent / f"muster-shadow-{secrets.token_hex(6)}"
    # A child that outlives us may still be unpacking there.
    script = 'read -r nothing; for try in 1 2 3 4 5; do rm -rf -- "$1" && break; sleep 2; done'
    with subprocess.Popen(
        ["sh", "-c", script, "remover", str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        cwd="/",
    ):
        folder.mkdir()
        folder.chmod(0o755)
        yield folder
