"""System users, packages and commands."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._host.installing import install, install_files, manager_of, without_secrets
from ..._host.package_manager import Order, PackageManager, WouldRemoveError
from ..._host.packages import Build
from ..._host.paths import gid_of, ids_of
from ..outcome import Change
from .base import Comparison, Difference, Resource, Turn


@dataclass(frozen=True)
class User(Resource):
    """Made with its group if the host cannot look it up, and never changed: a directory service may provide it."""

    name: str
    uid: int | None = None
    gid: int | None = None
    home: str = "/nonexistent"
    shell: str = "/usr/sbin/nologin"
    turn = Turn.USERS

    def compare(self, seen: Comparison) -> Difference | None:
        if ids_of(self.name):
            return None
        return Difference(self, Change("add the user", self.name), f"The user {self.name} is missing")

    def apply(self, seen: Comparison) -> None:
        if gid_of(self.name) is None:
            gid = [f"--gid={self.gid}"] if self.gid else []
            seen.machine.runner.output(["groupadd", "--system", *gid, self.name], changing=True)
        uid = [f"--uid={self.uid}"] if self.uid else []
        settings = [f"--gid={self.name}", f"--home-dir={self.home}", "--no-create-home", f"--shell={self.shell}"]
        seen.machine.runner.output(["useradd", "--system", *uid, *settings, self.name], changing=True)


@dataclass(frozen=True)
class Package(Resource):
    """Installed if it is missing, and never upgraded. Its daemon is not started, and no other package is removed."""

    name: str
    # What the package manager is asked for, if that is more than the name.
    request: str = ""
    # The packages that it cannot live with, and that the host does not need once it has this one.
    replaces: Sequence[str] = ()
    # What else the admin can do, if it would remove any other.
    otherwise: str = ""
    # For packages that must be of one version. It is called once with the missing ones that share it, when the
    # repositories have been read, and gives the builds to install for them.
    choose: Callable[[PackageManager, Sequence[str]], Sequence[Build]] | None = None
    turn = Turn.PACKAGES

    @classmethod
    def compare_all(cls, resources: Sequence[Package], seen: Comparison) -> Iterator[Difference]:
        wanted = {each.name: each for each in resources}
        installed = seen.machine.distribution.installed(seen.machine.runner, list(wanted))
        for name, package in wanted.items():
            if name not in installed:
                asked = package.request or name
                yield Difference(package, Change("install", asked), f"The package {asked} is missing")

    @classmethod
    def apply_all(cls, differences: Sequence[Difference], seen: Comparison) -> None:
        distribution, packages = seen.machine.distribution, [each.resource for each in differences]
        manager = manager_of(distribution, seen.machine.runner)
        manager.refresh()
        chosen: list[Build] = []
        for choose in dict.fromkeys(each.choose for each in packages if each.choose):
            chosen += choose(manager, [each.name for each in packages if each.choose == choose])
        requests = [each.request or each.name for each in packages if not each.choose]
        requests += [distribution.at_version(each.name, each.version) for each in chosen]
        replaced = [name for each in packages for name in each.replaces]
        try:
            install(manager, Order(requests, may_remove=replaced, pins=chosen))
        except WouldRemoveError as refusal:
            raise MusterError(" ".join([str(refusal), *(each.otherwise for each in packages)]).strip()) from None
        seen.done.extend(differences)


@dataclass(frozen=True)
class PackageFile(Resource):
    """A package's URL or path. Its name is not known here, so a family lists it only while it is needed."""

    source: str
    turn = Turn.PACKAGE_FILES

    def compare(self, seen: Comparison) -> Difference:
        name = without_secrets(self.source).rpartition("/")[2]
        return Difference(self, Change("install", name), f"The package {name} is missing")

    @classmethod
    def apply_all(cls, differences: Sequence[Difference], seen: Comparison) -> None:
        install_files(seen.machine.distribution, seen.machine.runner, [each.resource.source for each in differences])
        seen.done.extend(differences)


@dataclass(frozen=True)
class Hold(Resource):
    """Packages that no upgrade of the host may move."""

    names: Sequence[str]
    turn = Turn.HOLDS

    def compare(self, seen: Comparison) -> Difference | None:
        held = seen.machine.distribution.held(seen.machine.runner, self.names)
        free = [name for name in self.names if name not in held]
        if not free:
            return None
        finding = f"{', '.join(free)} is not held, so an upgrade of the host can move it"
        return Difference(Hold(free), Change("hold", ", ".join(free)), finding)

    def apply(self, seen: Comparison) -> None:
        seen.machine.distribution.hold(seen.machine.runner, self.names)


@dataclass(frozen=True)
class Command(Resource):
    """For what no other kind covers. A family lists it only while it is due."""

    argv: list[str]
    finding: str  # what is wrong without it
    change: Change
    stdin: str = ""
    seconds: int = 600
    environment: Mapping[str, str] | None = None

    def compare(self, seen: Comparison) -> Difference:
        return Difference(self, self.change, self.finding)

    def apply(self, seen: Comparison) -> None:
        reply = seen.machine.runner.run(
            self.argv, changing=True, stdin=self.stdin, environment=self.environment, timeout=self.seconds
        )
        if reply.status:
            raise MusterError(f"{self.finding}, and {self.argv[0]} could not mend that: {reply.words[-1000:]}")
