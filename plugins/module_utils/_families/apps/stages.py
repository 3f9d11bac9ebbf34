"""What a login or compute node should have for interactive apps."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.clock import Clock
from ..._core.codec import decode
from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._engine.manifest import File, Folder, Manifest, Program
from ..._engine.probe import in_two_stages
from ..._host.mounts import mount_of
from ..._host.packages import Distribution
from .catalogue import CATALOGUE_FORMAT, CATALOGUE_PATH, Catalogue

_PACKAGES = {
    "apt": {
        "jupyterlab": "jupyterlab python3-ipykernel",
        "venv": "python3-venv python3-packaging",
        "vncpasswd": "tigervnc-tools",
        "vnc": "tigervnc-standalone-server novnc websockify dbus-daemon",
        "desktop": "xfce4-session xfwm4 xfce4-panel xfdesktop4 xfce4-terminal thunar adwaita-icon-theme "
        "librsvg2-common fonts-dejavu-core",
    },
    "dnf": {
        "venv": "python3-pip python3-packaging",
        "vncpasswd": "tigervnc-server-minimal",
        "vnc": "novnc python3-websockify dbus-daemon",
        "desktop": "xfce4-session xfwm4 xfce4-panel xfdesktop xfce4-terminal Thunar adwaita-icon-theme",
    },
}


@dataclass(frozen=True)
class Member:
    name: str
    program: dict[str, str]
    catalogue: dict[str, Any]
    needs: list[str]  # of the keys of _PACKAGES
    packages: dict[str, list[str]]
    shared_folder: str
    venv: dict[str, Any] = field(default_factory=dict)  # path and requirements, on the one host that makes it


def inspect_apps_host(described: Mapping[str, Any], runner: Runner, clock: Clock) -> dict[str, Any]:
    member, distribution = Member(**described), Distribution.of_this_host()
    known = {**{need: text.split() for need, text in _PACKAGES[distribution.manager].items()}, **member.packages}
    has_jupyter = "jupyterlab" in member.packages or (distribution.name == "debian" and distribution.major >= 13)
    if "jupyterlab" in member.needs and not has_jupyter:
        raise MusterError(
            f"The distribution of {member.name} has no JupyterLab. Set apps_jupyter_venv to a shared folder, "
            "or apps_jupyter_command to your own."
        )
    install = Manifest(packages={name: name for need in member.needs for name in known[need]})
    stage = Manifest(
        folders=[Folder("/etc/muster")],
        programs=[Program(**member.program)],
        files=[File(str(CATALOGUE_PATH), stored.text(CATALOGUE_FORMAT, decode(Catalogue, member.catalogue)))],
    )
    found = in_two_stages(install, lambda: stage, runner, clock)
    found["steps"]["venv"] = member.venv if member.venv and not _is_installed(**member.venv) else {}
    return {**found, "storage": _storage(Path(member.shared_folder))}


def _is_installed(path: str, requirements: list[str]) -> bool:
    present = {
        _plain(each.name.removesuffix(".dist-info")) for each in Path(path).glob("lib/*/site-packages/*.dist-info")
    }
    return {_plain(each.replace("==", "-")) for each in requirements} <= present


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _storage(folder: Path) -> str:
    """The same for hosts that see one local folder, as containers can. Empty for a network's file system."""
    mount = mount_of(folder)
    boot = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="ascii").strip()
    return "" if mount.is_remote else f"{boot} {mount.device} {mount.root}"
