"""What a host should have, and where it differs. The role manifest_apply carries the differences out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .._core.reporting import file_diff
from .._host.paths import PathState
from .._host.systemd import Unit

UNIT_FOLDER = "/etc/systemd/system"
HEADER_MARK = "Written by muster.hpc."
PROGRAM_PATH = "/usr/local/bin/muster"
RUN_SITE = "Run site.yml."
_LEFT_TO_ANSIBLE = ("groups", "users", "programs", "packages", "package_files")


@dataclass(frozen=True)
class User:
    """Made if the host cannot look it up, and never changed: a directory service may provide it."""

    name: str
    uid: int | None = None
    gid: int | None = None
    home: str = "/nonexistent"
    shell: str = "/usr/sbin/nologin"


@dataclass(frozen=True)
class Folder:
    path: str
    owner: str = "root"
    mode: str = "0755"
    only_if_missing: bool = False


@dataclass(frozen=True)
class File:
    path: str
    content: str
    owner: str = "root"
    mode: str = "0644"
    only_if_missing: bool = False


@dataclass(frozen=True)
class Unwanted:
    """A file that must not be there. One that does not start with `ours` is the site's, and a copy is kept."""

    path: str
    ours: str = ""


@dataclass(frozen=True)
class Key:
    """A secret file, known here by its name and digest alone."""

    name: str
    path: str
    owner: str
    digest: str


@dataclass(frozen=True)
class Program:
    """The `muster` command, as a file on the Ansible control node."""

    source: str
    digest: str
    path: str = PROGRAM_PATH


@dataclass(frozen=True)
class Service:
    name: str
    reads: tuple[str, ...] = ()  # it restarts when one of these changes, or is newer than its process
    outdated: bool = False
    incomplete: bool = False  # some of its daemons are gone, and a reload starts those alone
    awaits_admission: bool = False  # it exits and tries again until its head knows this host
    running: bool = True
    only_at_boot: bool = False
    address: str = "localhost"
    port: int | None = None
    log_file: str | None = None


@dataclass(frozen=True)
class Command:
    """For what is no file. It is listed only while it is due, and runs after the services."""

    argv: list[str]
    finding: str  # what is wrong without it
    stdin: str = ""


@dataclass(frozen=True)
class Manifest:
    users: list[User] = field(default_factory=list)
    packages: dict[str, str] = field(default_factory=dict)  # name, to what the package manager is asked for
    package_files: list[str] = field(default_factory=list)  # URLs or paths, listed only while they are needed
    holds: list[str] = field(default_factory=list)  # packages that no upgrade of the host may move
    folders: list[Folder] = field(default_factory=list)
    files: list[File] = field(default_factory=list)
    unwanted: list[Unwanted] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)
    programs: list[Program] = field(default_factory=list)
    services: list[Service] = field(default_factory=list)
    commands: list[Command] = field(default_factory=list)

    def paths(self) -> set[str]:
        own = [
            each.path for kind in (self.folders, self.files, self.unwanted, self.keys, self.programs) for each in kind
        ]
        return {*own, *(path for service in self.services for path in service.reads)}


@dataclass(frozen=True)
class Observed:
    users: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    packages: frozenset[str] = frozenset()
    held: frozenset[str] = frozenset()
    paths: Mapping[str, PathState] = field(default_factory=dict)
    units: Mapping[str, Unit] = field(default_factory=dict)
    now: float = 0


def differences(wanted: Manifest, observed: Observed) -> dict[str, Any]:
    """Each kind of step that is due, and whether any is our `own` to take. Empty when the host is as it should be."""
    found = observed.paths
    rewritten = {f.path for f in wanted.files if not f.only_if_missing and _text(found.get(f.path)) != f.content}
    digests = {each.path: each.digest for kind in (wanted.keys, wanted.programs) for each in kind}
    rewritten |= {path for path, digest in digests.items() if path not in found or found[path].digest != digest}
    unwanted = [each for each in wanted.unwanted if each.path in found]
    touched = rewritten | {each.path for each in unwanted}
    users = [user for user in wanted.users if user.name not in observed.users]
    services = [
        {**asdict(service), **step}
        for service in wanted.services
        if (step := _service_step(service, observed, touched))
    ]
    steps = {
        "groups": [asdict(user) for user in users if user.name not in observed.groups],
        "users": [asdict(user) for user in users],
        "folders": [asdict(each) for each in wanted.folders if _misses(each, found.get(each.path))],
        "files": [
            asdict(each) for each in wanted.files if each.path in rewritten or _misses(each, found.get(each.path))
        ],
        "programs": [
            asdict(each)
            for each in wanted.programs
            if each.path in rewritten or (found[each.path].owner, found[each.path].mode) != ("root", "0755")
        ],
        "set_aside": [each.path for each in unwanted if not _text(found[each.path]).startswith(each.ours)],
        "unwanted": [each.path for each in unwanted],
        "packages": [asked for name, asked in wanted.packages.items() if name not in observed.packages],
        "package_files": wanted.package_files,
        "holds": [name for name in wanted.holds if name not in observed.held],
        "key_files": [
            {"name": key.name, "path": key.path, "owner": key.owner}
            for key in wanted.keys
            if key.path in rewritten or (found[key.path].owner, found[key.path].mode) != (key.owner, "0600")
        ],
        "reload_units": any(path.startswith(UNIT_FOLDER) for path in touched)
        or any(observed.units.get(service.name, Unit()).needs_reload for service in wanted.services),
        "services": services,
        "commands": list(map(asdict, wanted.commands)),
    }
    own = any(due for kind, due in steps.items() if kind not in _LEFT_TO_ANSIBLE)
    return {**steps, "own": own} if any(steps.values()) else {}


def describe(steps: Mapping[str, Any], observed: Observed) -> list[dict[str, str]]:
    """The steps as Ansible prints a diff."""
    if not steps:
        return []
    lines = [
        *(f"make user {each['name']}" for each in steps["users"]),
        *(f"install {name}" for name in (*steps["packages"], *steps["package_files"])),
        *(f"set {each['path']} to {each['owner']}, {each['mode']}" for each in (*steps["folders"], *steps["files"])),
        *(f"install {each['path']}" for each in steps["programs"]),
        *(f"hold {name} at its version" for name in steps["holds"]),
        *(f"remove {path}" for path in steps["unwanted"]),
        *(f"write the cluster's {each['name']} key to {each['path']}" for each in steps["key_files"]),
        *(f"have {each['name']} {each['state']}" for each in steps["services"]),
        *dict.fromkeys(f"mend: {each['finding']}" for each in steps["commands"]),
    ]
    texts = [
        file_diff(each["path"], _text(observed.paths.get(each["path"])), each["content"]) for each in steps["files"]
    ]
    return [{"prepared": "".join(f"{line}\n" for line in lines)}, *texts]


def drift_findings(steps: Mapping[str, Any]) -> Iterator[str]:
    yield from (f"The user {user['name']} is missing. {RUN_SITE}" for user in steps["users"])
    yield from (f"The package {name} is missing. {RUN_SITE}" for name in steps["packages"])
    if steps["holds"]:
        yield f"{', '.join(steps['holds'])} is not held, so an upgrade of the host can move it. {RUN_SITE}"
    for key in steps["key_files"]:
        yield f"{key['path']} is not the cluster's {key['name']} key, or has the wrong owner or mode. {RUN_SITE}"
    for each in (*steps["folders"], *steps["files"], *steps["programs"]):
        yield f"{each['path']} is missing, or is not as the inventory says. {RUN_SITE}"
    yield from (f"{path} should not be there. {RUN_SITE}" for path in steps["unwanted"])
    yield from dict.fromkeys(f"{each['finding']}. {RUN_SITE}" for each in steps["commands"])
    meanings = {"restarted": "does not run, or runs on outdated files", "started": "would not start at boot"}
    for service in steps["services"]:
        yield f"{service['name']} {meanings.get(service['state'], 'should be switched off')}. {RUN_SITE}"


def _service_step(service: Service, observed: Observed, touched: set[str]) -> dict[str, Any]:
    unit = observed.units.get(service.name, Unit())
    if service.only_at_boot:
        return {} if unit.enabled else {"state": "enabled"}
    if not service.running:
        return {"state": "stopped"} if unit.active or unit.enabled else {}
    # Comparing times finishes what an interrupted run left: the file written, the service not yet restarted.
    changed_at = [observed.paths[path].modified for path in service.reads if path in observed.paths]
    stale = any(unit.started < moment <= observed.now for moment in changed_at)
    alive = unit.active or (service.awaits_admission and unit.retrying)
    stale = stale and unit.active
    if not alive or stale or service.outdated or touched.intersection(service.reads):
        # A unit that is waiting to try again would let a plain start wait too.
        return {"state": "restarted"}
    if service.incomplete:
        return {"state": "reloaded"}
    return {} if unit.enabled else {"state": "started"}


def _misses(wanted: Folder | File, found: PathState | None) -> bool:
    return found is None or (not wanted.only_if_missing and (found.owner, found.mode) != (wanted.owner, wanted.mode))


def _text(found: PathState | None) -> str:
    return found.text if found else ""
