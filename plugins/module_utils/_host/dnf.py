"""dnf 4 and rpm."""

from __future__ import annotations

import re
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from .._core.runner import Reply
from .package_manager import Effect, Order, PackageManager
from .packages import Build

_DNF = ("dnf", "--color=never", "--setopt=clean_requirements_on_remove=False", "--setopt=strict=True")
_UNLOCKED = "--disableplugin=versionlock"
# A long name pushes the rest of its row onto the next line.
_ROW = re.compile(r"(?m)^ (\S+)\s+\S+\s+(?:\d+:)?(\S+-\S+)\s")


def parse_transaction(printed: str) -> Effect | None:
    """The table that dnf shows before it asks. None if it has none, as after an error."""
    table, summary, _rest = printed.partition("\nTransaction Summary\n")
    if not summary:
        return None
    installs: dict[str, str] = {}
    removes = re.findall(r"(?m)^ +replacing +(\S+)\.\w+\s", table)
    for heading, rows in re.findall(r"(?m)^(\w+)[\w /]*:\n((?: .*\n)*)", f"{table}\n"):
        if heading == "Removing":
            removes += [name for name, version in _ROW.findall(rows)]
        elif heading in ("Installing", "Upgrading", "Downgrading", "Reinstalling"):
            installs.update(_ROW.findall(rows))
    return Effect(installs, [name for name in removes if name not in installs])


class Dnf(PackageManager):
    suffix = ".rpm"

    def refresh(self) -> None:
        # Saying yes imports the key of a repository whose metadata is signed.
        reply = self._run([*_DNF, "--quiet", "--assumeyes", "--refresh", "makecache"])
        has_fault = reply.status or "Ignoring repositories" in reply.stderr
        self.refresh_fault = f" Before that, dnf makecache said: {reply.words[-500:]}" if has_fault else ""

    def offers(self, names: Sequence[str]) -> list[Build]:
        return self._query(names) if names else []

    def superseded_by(self, requests: Sequence[str]) -> set[str]:
        printed = self._run([*_DNF, "--quiet", _UNLOCKED, "repoquery", "--obsoletes", *requests]).stdout
        return set(re.findall(r"(?m)^\S+", printed))

    def preview(self, order: Order) -> Effect:
        reply = self._transact(order, "--assumeno")
        effect = parse_transaction(reply.stdout)
        if effect is None and not reply.status and not _needs_shell(order):
            return Effect()
        if effect is None or _has_shell_error(order, reply.stderr.replace("Error: Operation aborted.", "")):
            raise self._failure(f"Installing {order}", reply.words)
        return effect

    def carry_out(self, order: Order) -> None:
        # Nothing stops dnf from removing what a package obsoletes.
        self.checked_preview(order)
        reply = self._transact(order, "--assumeyes", "--quiet")
        if reply.status or _has_shell_error(order, reply.stderr):
            raise self._failure(f"Installing {order}", reply.words)

    def fetch(self, wanted: Mapping[str, str], folder: Path) -> dict[str, Path]:
        """Unlike `dnf download`, a transaction that only downloads checks the signatures."""
        requests = [f"{name}-{version}" for name, version in wanted.items()]
        installed = self._labels(["--query", *wanted])
        options = [*_DNF, "--quiet", "--assumeyes", _UNLOCKED, "--downloadonly", f"--downloaddir={folder}"]
        for verb, those in (
            (["install", "--allowerasing"], [each for each in requests if each not in installed]),
            (["reinstall"], [each for each in requests if each in installed]),
        ):
            if those and (reply := self._run([*options, *verb, *those], changing=True)).status:
                raise self._failure(f"Downloading {', '.join(those)}", reply.words)
        files = sorted(folder.glob("*.rpm"))
        by_label = dict(zip(self._labels(["--query", "--package", *map(str, files)]), files))
        return {name: by_label[label] for name, label in zip(wanted, requests) if label in by_label}

    def unpack(self, file: Path, root: Path) -> None:
        # Imported here, since it would cost every probe.
        import tarfile

        # rpm2archive writes to its standard output, and a small host has neither tar nor cpio.
        with tempfile.NamedTemporaryFile(dir=root) as archive:
            self.runner.output(["sh", "-c", 'rpm2archive - < "$0" > "$1"', str(file), archive.name], timeout=600)
            with tarfile.open(archive.name) as members:
                members.extraction_filter = getattr(tarfile, "tar_filter", None)
                members.extractall(root)

    def paths(self, names: Sequence[str]) -> list[Path]:
        return list(map(Path, re.findall(r"(?m)^/.*", self.runner.run(["rpm", "--query", "--list", *names]).stdout)))

    def _labels(self, query: Sequence[str]) -> list[str]:
        listed = self.runner.run(["rpm", "--nosignature", "--queryformat== %{NAME}-%{VERSION}-%{RELEASE}\n", *query])
        return re.findall(r"(?m)^= (\S+)$", listed.stdout)

    def _query(self, patterns: Sequence[str]) -> list[Build]:
        form = "--queryformat=%{name} %{version}-%{release} %{source_name}\n"
        reply = self._run([*_DNF, "--quiet", "--assumeyes", _UNLOCKED, "repoquery", form, *patterns])
        if reply.status:
            raise self._failure("Asking the repositories", reply.words)
        return [Build(*each) for each in re.findall(r"(?m)^(\S+) (\S+) (\S+)$", reply.stdout)]

    def _transact(self, order: Order, *options: str) -> Reply:
        command = [*_DNF, *options, *self._exclusions(order.pins)]
        command += [_UNLOCKED] if order.forced else []
        command += ["--disablerepo=*"] if order.offline else []
        changing = "--assumeyes" in options
        if not _needs_shell(order):
            return self._run([*command, "install", *order.install], changing)
        verbs = {"install": order.install, "reinstall": order.reinstall, "remove": order.remove}
        script = "".join(f"{verb} {shlex.join(requests)}\n" for verb, requests in verbs.items() if requests)
        return self._run([*command, "shell"], changing, stdin=f"{script}run\n")

    def _exclusions(self, pins: Sequence[Build]) -> list[str]:
        """A source's packages all have its stem in their names, as slurm-ohpc's slurm-devel-ohpc does."""
        versions = {each.source: each.version for each in pins}
        offered = self.offers(sorted({f"{source.partition('-')[0]}*" for source in versions}))
        others = [each for each in offered if versions.get(each.source, each.version) != each.version]
        return [f"--exclude={each.name}-{each.version}" for each in others]


def _needs_shell(order: Order) -> bool:
    """Only dnf's shell mixes verbs in one transaction."""
    return bool(order.reinstall or order.remove)


def _has_shell_error(order: Order, said: str) -> bool:
    """The shell's exit status is 0 whatever happens."""
    return _needs_shell(order) and bool(re.search(r"(?m)^(?:Error|No match for argument| ?Problem)", said))
