"""apt and dpkg."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from .._core.files import read_text
from .._core.runner import Reply
from .package_manager import Effect, Order, PackageManager
from .packages import Build
from .repacking import repack

_APT = (
    *("apt-get", "--quiet=2", "--no-install-recommends", "--option=DPkg::Lock::Timeout=300"),
    *("--option=DPkg::Options::=--force-confdef", "--option=DPkg::Options::=--force-confold"),
    "--option=APT::Get::AutomaticRemove=false",
)
_FORCED = ("--allow-change-held-packages", "--allow-downgrades", "--ignore-hold")
# Given a file that a repository also has, apt would download it again.
_OFFLINE = (
    *("--option=Dir::Etc::SourceList=/dev/null", "--option=Dir::Etc::SourceParts=/dev/null"),
    *("--option=Dir::Cache::pkgcache=", "--option=Dir::Cache::srcpkgcache="),
)


def parse_simulation(printed: str) -> Effect:
    installs = dict(re.findall(r"(?m)^Inst (\S+) (?:\[\S+\] )?\((\S+)", printed))
    return Effect(installs, [name for name in re.findall(r"(?m)^(?:Remv|Purg) (\S+)", printed) if name not in installs])


def _paragraphs(printed: str) -> list[dict[str, str]]:
    found = (dict(re.findall(r"(?m)^([\w-]+): (.*)$", each)) for each in printed.split("\n\n"))
    return [fields for fields in found if {"Package", "Version"} <= fields.keys()]


class Apt(PackageManager):
    suffix = ".deb"

    def refresh(self) -> None:
        reply = self._run(["apt-get", "--quiet=2", "update"])
        # Of a repository that it cannot reach, apt only warns.
        has_fault = reply.status or "Failed to fetch" in reply.stderr
        self.refresh_fault = f" Before that, apt-get update said: {reply.words[-500:]}" if has_fault else ""

    def offers(self, names: Sequence[str]) -> list[Build]:
        # Only a version that a repository has comes with a file name.
        return [
            Build(each["Package"], each["Version"], each.get("Source", each["Package"]).partition(" ")[0])
            for each in self._shown(names)
            if "Filename" in each and each["Package"] in names
        ]

    def superseded_by(self, requests: Sequence[str]) -> set[str]:
        return {
            name
            for each in self._shown(requests)
            for name in re.findall(r"(?:^|,) *([\w.+-]+)", each.get("Replaces", ""))
        }

    def preview(self, order: Order) -> Effect:
        # Any quieter, and it keeps the unmet dependencies to itself.
        reply = self._install(order, "--simulate", "--quiet=1", "--assume-yes")
        if reply.status:
            raise self._failure(f"Installing {order}", _reasons(reply))
        return parse_simulation(reply.stdout)

    def carry_out(self, order: Order) -> None:
        if order.forced:
            self._finish_interrupted_run(order.broken)
        reply = self._install(order, "--no-remove")
        if reply.status and "remove is disabled" in reply.stderr:
            self.checked_preview(order)
            reply = self._install(order)
        if reply.status:
            raise self._failure(f"Installing {order}", _reasons(reply))

    def fetch(self, wanted: Mapping[str, str], folder: Path) -> dict[str, Path]:
        requests = [f"{name}={version}" for name, version in wanted.items()]
        reply = self._run(["env", f"--chdir={folder}", "apt-get", "--quiet=2", "download", *requests], changing=True)
        if reply.status:
            raise self._failure(f"Downloading {', '.join(requests)}", reply.words)
        files = {}
        for path in folder.glob("*.deb"):
            name, _version, architecture = path.stem.split("_")
            files[f"{name}:{architecture}" if f"{name}:{architecture}" in wanted else name] = path
        return files

    def repack(self, installed: Mapping[str, str], folder: Path) -> dict[str, Path]:
        """Like `fetch`, for versions that are installed and no longer offered."""
        files = {name: folder / f"{name}.deb" for name in installed}
        for name, file in files.items():
            repack(self.runner, name, file)
        return files

    def unpack(self, file: Path, root: Path) -> None:
        self.runner.output(["dpkg-deb", "--extract", str(file), str(root)], timeout=600)

    def _shown(self, requests: Sequence[str]) -> list[dict[str, str]]:
        """apt-cache fails if it knows none of them, and else shows those that it knows."""
        return _paragraphs(self._run(["apt-cache", "show", *requests]).stdout) if requests else []

    def _finish_interrupted_run(self, broken: Sequence[str]) -> None:
        """apt refuses to work until dpkg has, and skips a half-unpacked package. It does the rest with the order."""
        if any(Path("/var/lib/dpkg/updates").glob("[0-9]*")):
            self._run(["dpkg", "--force-confdef", "--force-confold", "--configure", "--pending"], changing=True)
        if broken:
            self._run(["dpkg", "--unpack", *broken], changing=True)

    def _install(self, order: Order, *options: str) -> Reply:
        options += (*(_FORCED if order.forced else ()), *(_OFFLINE if order.offline else ()))
        options += ("--reinstall",) if order.reinstall else ()
        requests = [*order.install, *order.reinstall, *(f"{name}-" for name in order.remove)]
        if order.forced:
            # This pattern matches nothing. Given only files, apt refuses a host whose last move was cut short.
            requests.append("?false")
        with _pinned(order.pins) as pins:
            return self._run([*_APT, *options, *pins, "install", *requests], changing="--simulate" not in options)


def _reasons(reply: Reply) -> str:
    """apt lists unmet dependencies on its standard output."""
    unmet = reply.stdout.partition("have unmet dependencies:")[2]
    return " ".join([*unmet.split(), reply.words])


@contextmanager
def _pinned(pins: Sequence[Build]) -> Iterator[list[str]]:
    """The options for one command. The first pin that matches counts, so the site's own come after these."""
    if not pins:
        yield []
        return
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", prefix="muster-") as file:
        for source, version in {each.source: each.version for each in pins}.items():
            file.write(f"Package: src:{source}\nPin: version {version}\nPin-Priority: 999\n\n")
        file.write(read_text(Path("/etc/apt/preferences")) or "")
        file.flush()
        yield [f"--option=Dir::Etc::Preferences={file.name}"]
