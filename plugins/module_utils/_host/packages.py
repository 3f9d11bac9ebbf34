"""Which distribution this is, and which packages it has."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from .._core.errors import MusterError
from .._core.files import read_text
from .._core.records import dataclass
from .._core.runner import Runner

_OLDEST_ENTERPRISE = 9
_VERSION_LOCKS = Path("/etc/dnf/plugins/versionlock.list")
_LOCK = ("dnf", "--disablerepo=*", "versionlock")


def old_python_fault(said: str) -> str:
    """Our words for what a host said, if its Python cannot run the library. Python 3.6 cannot even parse the module."""
    if not re.search(r"future feature annotations is not defined|requires a minimum of Python", said):
        return ""
    return (
        "has a Python that is older than Muster or this ansible-core needs, which is at least 3.9. Install a newer one "
        "and name it in ansible_python_interpreter. Enterprise Linux 8 is not supported: use 9 or later."
    )


@dataclass(frozen=True)
class Build:
    """One version of a package."""

    name: str
    version: str
    source: str  # the source package, which its siblings share
    is_whole: bool = True  # False where an install was cut short


@dataclass(frozen=True)
class Distribution:
    name: str
    major: int
    manager: str  # apt or dnf

    @classmethod
    def described_by(cls, os_release: str) -> Distribution:
        fields = dict(re.findall(r"^(\w+)=[\"']?([^\"'\n]*)", os_release, re.MULTILINE))
        kin = {fields.get("ID"), *fields.get("ID_LIKE", "").split()}
        # Oracle Linux names only Fedora as its kin.
        if not kin & {"debian", "rhel"} and not fields.get("PLATFORM_ID", "").startswith("platform:el"):
            raise MusterError(f"{fields.get('PRETTY_NAME')} is not supported. Use Debian, Ubuntu or Enterprise Linux.")
        # Debian testing has no number, and is newer than any release.
        major = int(fields.get("VERSION_ID", "999").partition(".")[0])
        if "debian" not in kin and major < _OLDEST_ENTERPRISE:
            raise MusterError(
                f"{fields.get('PRETTY_NAME')} is not supported. Use Enterprise Linux {_OLDEST_ENTERPRISE} or later."
            )
        return cls(fields["ID"], major, "apt" if "debian" in kin else "dnf")

    @classmethod
    def of_this_host(cls) -> Distribution:
        return cls.described_by(Path("/etc/os-release").read_text(encoding="utf-8"))

    def installed(self, runner: Runner, names: Sequence[str]) -> dict[str, str]:
        """Name to version. Both tools exit 1 when some name is unknown, and still list the others."""
        if not names:
            return {}
        if self.manager == "apt":
            query = ["dpkg-query", "--show", "--showformat=${db:Status-Status} ${Package} ${Version}\n"]
        else:
            query = ["rpm", "--query", "--queryformat=installed %{NAME} %{VERSION}-%{RELEASE}\n"]
        listed = runner.run([*query, *names]).stdout
        return dict(re.findall(r"^(?:installed|triggers-\w+) (\S+) (\S+)$", listed, re.MULTILINE))

    def builds(self, runner: Runner, patterns: Sequence[str]) -> list[Build]:
        """The packages on this host whose names match, also those that are half installed."""
        if self.manager == "apt":
            form = "--showformat=${db:Status-Status} ${Package} ${Version} ${source:Package}\n"
            rows = re.findall(
                r"(?m)^(\S+) (\S+) (\S+) (\S+)$", runner.run(["dpkg-query", "--show", form, *patterns]).stdout
            )
            return [
                Build(name, version, source, is_whole=status.startswith(("installed", "triggers-")))
                for status, name, version, source in dict.fromkeys(rows)
                if status not in ("not-installed", "config-files")
            ]
        form = "--queryformat=%{NAME} %{VERSION}-%{RELEASE} %{SOURCERPM}\n"
        listed = runner.run(["rpm", "--query", "--all", "--nodigest", "--nosignature", form, *patterns]).stdout
        return [Build(*row) for row in dict.fromkeys(re.findall(r"(?m)^(\S+) (\S+) (\S+)-[^-\s]+-[^-\s]+$", listed))]

    def held(self, runner: Runner, names: Sequence[str]) -> set[str]:
        if not names:
            return set()
        if self.manager == "dnf":
            return {*re.findall(r"^(\S+)-\d+:", read_text(_VERSION_LOCKS) or "", re.MULTILINE)} & {*names}
        listed = runner.run(["dpkg-query", "--show", "--showformat=${db:Status-Want} ${Package}\n", *names]).stdout
        return {*re.findall(r"^hold (\S+)$", listed, re.MULTILINE)}

    def hold(self, runner: Runner, names: Sequence[str], instead_of: Sequence[str] = ()) -> None:
        """At the version that is installed now. `instead_of` are packages that have gone."""
        if self.manager == "dnf":
            runner.run([*_LOCK, "delete", *names, *instead_of], changing=True, timeout=300)
        tool = ["apt-mark", "hold"] if self.manager == "apt" else [*_LOCK, "add"]
        runner.output([*tool, *names], changing=True, timeout=300)

    def at_version(self, name: str, version: str) -> str:
        return f"{name}={version}" if self.manager == "apt" else f"{name}-{version}"
