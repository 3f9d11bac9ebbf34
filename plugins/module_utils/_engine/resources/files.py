"""Folders, files, blocks in the site's files, secrets and the `muster` command."""

from __future__ import annotations

import base64
import errno
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import give_to, make_folder, write_atomically
from ..._core.records import dataclass
from ..._host.paths import PathState, path_state
from ..outcome import Change, Diff
from .base import HEADER, HEADER_MARK, Comparison, Difference, Resource, Turn

PROGRAM_PATH = "/usr/local/bin/muster"
# sudo's secure_path lacks /usr/local/bin on Enterprise Linux and newer Debian.
SUDO_PATH = "/usr/sbin/muster"
REPLACED_FOLDER = Path("/var/backups/muster/replaced")


@dataclass(frozen=True)
class Folder(Resource):
    path: str
    owner: str = "root"
    mode: str = "0755"
    only_if_missing: bool = False
    turn = Turn.FOLDERS

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(self.path)
        if not found:
            return Difference(self, Change("make the folder", self.path), _not_as_declared(self.path, found))
        return None if self.only_if_missing else _access_difference(self, found)

    def apply(self, seen: Comparison) -> None:
        make_folder(Path(self.path), 0o700)
        _set_access(self, seen)


@dataclass(frozen=True)
class File(Resource):
    """It is put back if a service that reads it does not come up on it."""

    path: str
    content: str
    owner: str = "root"
    mode: str = "0644"
    only_if_missing: bool = False
    # A command that is given the path of the new content, and fails if that must not be written.
    validator: tuple[str, ...] = ()
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(self.path)
        if found and self.only_if_missing:
            return None
        if found and found.text == self.content:
            return _access_difference(self, found)
        seen.rewritten.add(self.path)
        diff = Diff(self.path, found.text if found else "", self.content)
        return Difference(
            self, diff.change if found else Change("write", self.path), _not_as_declared(self.path, found), [diff]
        )

    def apply(self, seen: Comparison) -> None:
        if self.path in seen.rewritten:
            self._validate(seen)
            if found := seen.path(self.path):
                keep_the_sites(self.path, found)
                seen.earlier[self.path] = found
            write(self.path, self.content.encode(), self.owner, self.mode)
        _set_access(self, seen)

    def _validate(self, seen: Comparison) -> None:
        if not self.validator:
            return
        with tempfile.TemporaryDirectory(prefix="muster-") as folder:
            staged = Path(folder, Path(self.path).name)
            staged.write_bytes(self.content.encode())
            reply = seen.machine.runner.run([*self.validator, str(staged)])
        if reply.status:
            raise MusterError(
                f"{self.path} stays as it is, since {self.validator[0]} rejects the new one: {reply.words}"
            )


@dataclass(frozen=True)
class Block(Resource):
    """Our lines in a file of the site's. A new block goes at the top."""

    path: str
    name: str
    content: str
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(self.path) or PathState()
        wanted = self._put_into(found.text)
        if wanted == found.text:
            return None
        seen.rewritten.add(self.path)
        finding = f"{self.path} does not have the {self.name} that the inventory gives"
        return Difference(
            self, Change("edit", f"{self.path} ({self.name})"), finding, [Diff(self.path, found.text, wanted)]
        )

    def apply(self, seen: Comparison) -> None:
        # Read anew, since another block may have been written meanwhile.
        found = path_state(Path(self.path)) or PathState()
        # The site's lines may be in any encoding, and keep their bytes.
        text = self._put_into(found.content.decode(errors="surrogateescape"))
        write(self.path, text.encode(errors="surrogateescape"), found.owner, found.mode)
        seen.machine.label(self.path)

    def _put_into(self, text: str) -> str:
        begin, end = (f"# {mark} muster.hpc: {self.name}" for mark in ("BEGIN", "END"))
        block = f"{begin}\n{self.content}{end}\n"
        present = re.search(rf"(?ms)^{re.escape(begin)}\r?$.*?^{re.escape(end)}\r?$\n?", text)
        return text[: present.start()] + block + text[present.end() :] if present else block + text


@dataclass(frozen=True)
class Unwanted(Resource):
    """A file that must not be there. One that does not start with `ours` is the site's, and a copy is kept."""

    path: str
    ours: str = ""
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        if not seen.path(self.path):
            return None
        seen.rewritten.add(self.path)
        return Difference(self, Change("remove", self.path), f"{self.path} should not be there")

    def apply(self, seen: Comparison) -> None:
        found = seen.path(self.path)
        if found and not found.text.startswith(self.ours):
            write_atomically(Path(f"{self.path}.before-muster"), found.content, 0o600)
        Path(self.path).unlink(missing_ok=True)


@dataclass(frozen=True)
class Secret(Resource):
    """A private file, compared by its digest. Its content comes in base64 among the call's secrets, under `name`."""

    name: str
    path: str
    owner: str
    digest: str
    mode = "0600"
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(self.path)
        if not found or found.digest != self.digest:
            seen.rewritten.add(self.path)
        elif (found.owner, found.mode) == (self.owner, self.mode):
            return None
        finding = f"{self.path} is not the cluster's {self.name} key, or has the wrong owner or mode"
        return Difference(self, Change("put in place", f"the {self.name} key"), finding)

    def apply(self, seen: Comparison) -> None:
        if self.name not in seen.machine.secrets:
            raise MusterError(f"{self.path} has changed during this run. Run it again.")
        make_folder(Path(self.path).parent, 0o700, self.owner)
        write(self.path, base64.b64decode(seen.machine.secrets[self.name]), self.owner, self.mode)
        seen.machine.label(self.path)


@dataclass(frozen=True)
class PrivateCopy(Resource):
    """Of a secret that was made on this host, for a service that runs as another user."""

    source: str
    path: str
    owner: str
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        source, found = seen.path(self.source), seen.path(self.path)
        if source and found and (found.content, found.owner, found.mode) == (source.content, self.owner, "0600"):
            return None
        seen.rewritten.add(self.path)
        return Difference(self, Change("write", self.path), f"{self.path} is no private copy of {self.source}")

    def apply(self, seen: Comparison) -> None:
        write(self.path, Path(self.source).read_bytes(), self.owner, "0600")


@dataclass(frozen=True)
class Program(Resource):
    """The `muster` command, of the release that is running."""

    path: str = PROGRAM_PATH
    owner = "root"
    mode = "0755"
    turn = Turn.FILES

    def parts(self) -> Sequence[Resource]:
        if self.path != PROGRAM_PATH:
            return [self]
        script = f'#!/bin/sh\n{HEADER}exec {PROGRAM_PATH} "$@"\n'
        return [self, File(SUDO_PATH, script, mode="0755", only_if_missing=True)]

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(self.path)
        if found and found.content == seen.machine.program.read_bytes():
            return _access_difference(self, found)
        seen.rewritten.add(self.path)
        return Difference(self, Change("write", self.path), _not_as_declared(self.path, found))

    def apply(self, seen: Comparison) -> None:
        if self.path in seen.rewritten:
            write(self.path, seen.machine.program.read_bytes(), self.owner, self.mode)
        _set_access(self, seen)


def write(path: str, content: bytes, owner: str, mode: str) -> None:
    make_folder(Path(path).parent, 0o755)
    try:
        write_atomically(Path(path), content, int(mode, 8), owner)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        # The file is a mount, as /etc/hosts is in a container, and cannot be replaced.
        Path(path).write_bytes(content)


def _not_as_declared(path: str, found: PathState | None) -> str:
    return f"{path} is not as the inventory says" if found else f"{path} is missing"


def _access_difference(wanted: Folder | File | Program, found: PathState) -> Difference | None:
    if (found.owner, found.mode) == (wanted.owner, wanted.mode):
        return None
    finding = (
        f"{wanted.path} has the owner {found.owner} and the mode {found.mode}, not {wanted.owner} and {wanted.mode}"
    )
    return Difference(wanted, Change("set the owner and mode of", wanted.path), finding)


def _set_access(wanted: Folder | File | Program, seen: Comparison) -> None:
    give_to(Path(wanted.path), wanted.owner)
    Path(wanted.path).chmod(int(wanted.mode, 8))
    seen.machine.label(wanted.path)


def keep_the_sites(path: str, found: PathState) -> None:
    """Edits to a file of ours are drift. What was there before us is the site's or a package's, and is kept once."""
    copy = REPLACED_FOLDER / Path(path).relative_to("/")
    if found.content and HEADER_MARK not in found.text and not copy.exists():
        make_folder(REPLACED_FOLDER.parent, 0o700)
        make_folder(copy.parent, 0o700)
        write_atomically(copy, found.content, 0o600)
