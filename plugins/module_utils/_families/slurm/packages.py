"""The packages that make up each part of a cluster, by who built them."""

from __future__ import annotations

from collections.abc import Mapping

from ..._core.errors import MusterError
from ..._host.packages import Distribution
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
    ("openhpc", "dnf"): tuple(name and f"{name}-ohpc" for name in _RPMS),
}
_FIRST_WITH_SACKD = {"debian": 13, "ubuntu": 24}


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


def held_packages(member: SlurmHost, distribution: Distribution) -> list[str]:
    return slurm_packages(member, distribution) if member.hold_packages else []


def is_slurms(package: str) -> bool:
    return "slurm" in package or "sackd" in package


def sources_by_package(manager: str) -> dict[str, str]:
    """The package that every host has from each source. Where two use one name, either source will do."""
    return {names[0].split()[0]: source for (source, each), names in reversed(_SLURM.items()) if each == manager}


def system_packages(member: SlurmHost, distribution: Distribution) -> list[str]:
    return [
        "munge",
        "logrotate",
        *(["python3-dnf-plugin-versionlock"] if member.hold_packages and distribution.manager == "dnf" else []),
        *(["mariadb-server"] if member.has("database") and member.own_database_server else []),
    ]


def held_at_installed_version(
    wanted: list[str], installed: Mapping[str, str], distribution: Distribution
) -> dict[str, str]:
    """Slurm's packages depend on each other's exact version, so a newer one that is missing would upgrade them all."""
    version = next((installed[name] for name in wanted if name in installed and "slurm" in name), None)
    return {name: distribution.at_version(name, version) if version and is_slurms(name) else name for name in wanted}
