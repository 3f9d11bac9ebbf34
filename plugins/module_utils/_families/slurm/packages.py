"""The packages that make up each part of a cluster, by who built them, and the version that a host gets."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._drivers.slurm.installation import OLDEST_RELEASE, release_of
from ..._engine.resources.system import Package
from ..._host.package_manager import PackageManager
from ..._host.packages import Build, Distribution
from .host import SlurmHost

PARTS = ("common", "controller", "compute", "login", "database", "rest", "pam")
_RPMS = ("slurm", "slurm-slurmctld", "slurm-slurmd", "", "slurm-slurmdbd", "slurm-slurmrestd", "slurm-pam_slurm")
_SLURM = {
    ("distribution", "apt"): (
        *("slurm-client slurm-wlm-basic-plugins slurm-wlm-jwt-plugin", "slurmctld", "slurmd", "sackd"),
        *("slurmdbd slurm-wlm-mysql-plugin", "slurmrestd", "libpam-slurm-adopt"),
    ),
    ("distribution", "dnf"): _RPMS,
    ("schedmd", "apt"): (
        *("slurm-smd slurm-smd-client", "slurm-smd-slurmctld", "slurm-smd-slurmd", "slurm-smd-sackd"),
        *("slurm-smd-slurmdbd", "slurm-smd-slurmrestd", "slurm-smd-libpam-slurm-adopt"),
    ),
    ("schedmd", "dnf"): _RPMS,
    ("openhpc", "dnf"): (
        *("slurm-ohpc", "slurm-slurmctld-ohpc", "slurm-slurmd-ohpc", ""),
        *("slurm-slurmdbd-ohpc", "slurm-ohpc-slurmrestd", "slurm-pam_slurm-ohpc"),
    ),
}
_FIRST_WITH_SACKD = {"debian": 13, "ubuntu": 24}
# Builds before 23.11 have none, so a login node gets it only if its version is offered.
_SACKD_RPMS = {"distribution": "slurm-sackd", "schedmd": "slurm-sackd", "openhpc": "slurm-sackd-ohpc"}
# The source packages. Debian's "slurm" is a network monitor.
_BUILT_FROM = {"apt": ("slurm-wlm", "slurm-wlm-contrib", "slurm-llnl", "slurm-smd"), "dnf": ("slurm", "slurm-ohpc")}
_PATTERNS = {"apt": ("*slurm*", "libpmi*", "sackd", "sview"), "dnf": ("*slurm*",)}
# EPEL's and SchedMD's RPMs share their names, but only EPEL's have this one.
EPEL_MARK = "slurm-libs"


def upstream(package_version: str) -> str:
    """1:24.11.5-4+deb13u1 is 24.11.5. Empty for a version that is not Slurm's."""
    match = re.match(r"(?:\d+:)?(\d\d\.\d\d?\.\d+)", package_version)
    return match[1] if match else ""


def version_order(package_version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", package_version.rpartition(":")[2])]


def is_slurms(package: str) -> bool:
    return "slurm" in package or "sackd" in package


def is_numbered_library(package: str) -> bool:
    """Debian's libslurm42t64. Each release has its own, and an old one stays for the programs that link to it."""
    return bool(re.fullmatch(r"libslurm(db)?\d+(t64)?", package))


def slurm_packages(member: SlurmHost, distribution: Distribution) -> list[str]:
    by_part: dict[str, list[str]] = {}
    if member.package_source != "none":
        names = _SLURM.get((member.package_source, distribution.manager))
        if not names:
            raise MusterError(
                f"slurm_package_source is {member.package_source}, which has no packages for {distribution.name}. "
                "Choose another."
            )
        by_part = {part: each.split() for part, each in zip(PARTS, names)}
        if member.package_source == "distribution" and distribution.major < _FIRST_WITH_SACKD.get(
            distribution.name, 999
        ):
            by_part["login"] = []
    by_part.update(member.packages)
    applies = {"common": True, "controller": member.is_controller, "login": member.wants_sackd}
    applies["pam"] = member.guards_ssh
    return [name for part in PARTS if applies.get(part, member.has(part)) for name in by_part.get(part, [])]


def sources_by_package(manager: str) -> dict[str, str]:
    """The package that every host has from each source. Where two use one name, either source will do."""
    return {names[0].split()[0]: source for (source, each), names in reversed(_SLURM.items()) if each == manager}


def names_in(source: str, manager: str) -> list[list[str]]:
    """The source's packages for each of PARTS."""
    return [each.split() for each in _SLURM.get((source, manager), ())]


def installed_builds(member: SlurmHost, distribution: Distribution, runner: Runner) -> list[Build]:
    """Whatever was built from Slurm's source, whoever installed it. Of two versions of a package, the older is last."""
    named = [*filter(is_slurms, slurm_packages(member, distribution))]
    if not named:
        return []
    found = distribution.builds(runner, [*_PATTERNS[distribution.manager], *named])
    found = [each for each in found if upstream(each.version)]
    sources = {*_BUILT_FROM[distribution.manager], *(each.source for each in found if each.name in named)}
    ours = [each for each in found if each.source in sources]
    in_use = {upstream(each.version) for each in ours if not is_numbered_library(each.name)}
    ours = [each for each in ours if upstream(each.version) in in_use]
    return sorted(ours, key=lambda each: version_order(each.version), reverse=True)


def installed_slurm(member: SlurmHost, distribution: Distribution, runner: Runner) -> dict[str, str]:
    return {each.name: each.version for each in installed_builds(member, distribution, runner)}


def installed_source(member: SlurmHost, distribution: Distribution, installed: Collection[str]) -> str:
    """Whose names the host's Slurm has. That differs from the inventory's until `upgrade` has moved it."""
    wanted = slurm_packages(member, distribution)
    if "common" in member.packages or not wanted or wanted[0] in installed:
        return member.package_source
    sources = sources_by_package(distribution.manager)
    return next((sources[name] for name in sources if name in installed), member.package_source)


def source_warnings(member: SlurmHost, distribution: Distribution, installed: Collection[str]) -> list[str]:
    is_epels = member.package_source == "schedmd" and EPEL_MARK in installed
    if not is_epels and installed_source(member, distribution, installed) == member.package_source:
        return []
    return [
        f"{member.name}: its Slurm is not from {member.package_source}, which slurm_package_source names. "
        "Run the playbook upgrade to move it."
    ]


def held_packages(member: SlurmHost, distribution: Distribution, installed: Collection[str]) -> list[str]:
    """With one left free, dnf's best=True fails every upgrade of the host once a newer Slurm is offered."""
    named = slurm_packages(_as_installed(member, distribution, installed), distribution)
    return list(dict.fromkeys([*named, *sorted(installed)])) if member.hold_packages else []


def system_packages(member: SlurmHost, distribution: Distribution) -> list[Package]:
    wanted = [Package("munge"), Package("logrotate")]
    if member.hold_packages and distribution.manager == "dnf":
        wanted.append(Package("python3-dnf-plugin-versionlock"))
    if member.has("database") and member.own_database_server:
        otherwise = "To have slurmdbd use that server, set StorageHost in slurm_dbd_conf, and slurm_database_password."
        wanted.append(Package("mariadb-server", otherwise=otherwise))
    return wanted


def wanted_slurm(
    member: SlurmHost, distribution: Distribution, installed: Mapping[str, str], controllers_version: str
) -> list[Package]:
    """A missing package comes at the version of the others, since a newer one would upgrade them all."""
    member = _as_installed(member, distribution, installed)
    names = slurm_packages(member, distribution)
    if version := next((installed[name] for name in names if name in installed), None):
        return [Package(name, distribution.at_version(name, version) if is_slurms(name) else name) for name in names]
    choose = partial(_first_builds, member, distribution, controllers_version)
    return [Package(name, choose=choose if is_slurms(name) else None) for name in names]


def newest(member: SlurmHost, offers: Sequence[Build], versions: Collection[str]) -> str | None:
    """Of these package versions. Where both EPEL and SchedMD offer some, slurm_package_source decides."""
    epels = {each.version for each in offers if each.name == EPEL_MARK}
    wants_epels = member.package_source == "distribution"
    return max(versions, key=lambda each: ((each in epels) == wants_epels, version_order(each)), default=None)


def _as_installed(member: SlurmHost, distribution: Distribution, installed: Collection[str]) -> SlurmHost:
    return replace(member, package_source=installed_source(member, distribution, installed))


def _first_builds(
    member: SlurmHost, distribution: Distribution, controllers: str, manager: PackageManager, names: Sequence[str]
) -> list[Build]:
    """For a host with no Slurm: the controller's version, or else the newest that can work with it."""
    is_rpm = distribution.manager == "dnf"
    wants_sackd = is_rpm and member.wants_sackd and "login" not in member.packages
    sackd = _SACKD_RPMS.get(member.package_source, "") if wants_sackd else ""
    offers = manager.offers([*names, *filter(None, [sackd, EPEL_MARK if is_rpm else ""])])
    numbered_as_slurm = {each.name for each in offers if upstream(each.version)}
    first = next((name for name in names if name in numbered_as_slurm), names[0])
    versions = {each.version for each in offers if each.name == first}
    fix = "Add a repository that has it with slurm_repository, and name its builder in slurm_package_source."
    if not versions:
        raise MusterError(f"No repository of {member.name} offers {first}. {fix}{manager.refresh_fault}")
    usable = [each for each in versions if not upstream(each) or _can_work(member, upstream(each), controllers)]
    chosen = newest(member, offers, [each for each in usable if upstream(each) == controllers] or usable)
    if not chosen:
        need = f"slurmctld on {member.primary} is {controllers}" if controllers else "Muster needs 22.05 or later"
        raise MusterError(
            f"The repositories of {member.name} offer Slurm only as {', '.join(sorted(map(upstream, versions)))}, "
            f"and {need}. Nothing is installed. {fix}{manager.refresh_fault}"
        )
    builds = [each for each in offers if each.name == sackd and each.version == chosen][:1]
    for name in names:
        own = [each for each in offers if each.name == name]
        # One of the site's may have numbers of its own.
        alike = [each for each in own if upstream(each.version) in (upstream(chosen), "")]
        if not alike:
            raise MusterError(f"No repository of {member.name} offers {name} for Slurm {upstream(chosen)}. {fix}")
        builds.append(max(alike, key=lambda each: (each.version == chosen, version_order(each.version))))
    return builds


def _can_work(member: SlurmHost, version: str, controllers: str) -> bool:
    own = release_of(version)
    if own < OLDEST_RELEASE or not controllers:
        return own >= OLDEST_RELEASE
    if member.parts == ["database"]:
        return own >= release_of(controllers)
    return (
        own == release_of(controllers)
        if member.is_controller or member.has("database")
        else own <= release_of(controllers)
    )
