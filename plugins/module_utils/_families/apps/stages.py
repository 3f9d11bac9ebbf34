"""What a login or compute node should have for interactive apps."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from ..._core import stored
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.files import File, Folder, Program
from ..._engine.resources.system import Command, Package
from ..._host.mounts import mount_of
from ..._host.package_manager import proxy_settings
from .catalogue import CATALOGUE_FORMAT, CATALOGUE_PATH, Catalogue

INSTALL = install_stage("Install the apps' packages")
CATALOGUE = Stage("catalogue", "Write the catalogue of apps", "pip")
_MAKE_VENV = """set -e; umask 022; venv=$1; shift
[ -x "$venv/bin/pip" ] || /usr/bin/python3 -m venv "$venv"
"$venv/bin/pip" install --quiet "$@"
"""
PACKAGES = {
    "apt": {
        "jupyterlab": "jupyterlab python3-ipykernel",
        "venv": "python3-venv python3-packaging",
        "tls": "python3-cryptography",
        "vncpasswd": "tigervnc-tools",
        "vnc": "tigervnc-standalone-server novnc websockify dbus-daemon",
        "desktop": "xfce4-session xfwm4 xfce4-panel xfdesktop4 xfce4-terminal thunar adwaita-icon-theme "
        "librsvg2-common fonts-dejavu-core",
    },
    "dnf": {
        "venv": "python3-pip python3-packaging",
        "tls": "python3-cryptography",
        "vncpasswd": "tigervnc-server-minimal",
        "vnc": "novnc python3-websockify dbus-daemon",
        "desktop": "xfce4-session xfwm4 xfce4-panel xfdesktop xfce4-terminal Thunar adwaita-icon-theme",
    },
}


@dataclass(frozen=True)
class Apps:
    catalogue: Catalogue
    shared_folder: str


@dataclass(frozen=True)
class Venv:
    path: str
    requirements: list[str]


@dataclass(frozen=True)
class AppsHost:
    name: str
    needs: list[str]  # of the keys of PACKAGES
    packages: dict[str, list[str]]
    login_address: str
    location: dict[str, str | None]  # of Slurm
    venv: Venv | None = None  # on the one host that makes it


@dataclass(frozen=True)
class AppsFacts:
    # Tells a local session folder from another host's. Empty for one on the network.
    storage: str


def apps_stages(apps: Apps, host: AppsHost, machine: Machine) -> Iterator[Contents]:
    distribution = machine.distribution
    known = {**{need: text.split() for need, text in PACKAGES[distribution.manager].items()}, **host.packages}
    has_jupyter = "jupyterlab" in host.packages or (distribution.name == "debian" and distribution.major >= 13)
    if "jupyterlab" in host.needs and not has_jupyter:
        raise MusterError(
            f"The distribution of {host.name} has no JupyterLab. Set apps_jupyter_venv to a shared folder, "
            "or apps_jupyter_command to your own."
        )
    facts = AppsFacts(_storage(Path(apps.shared_folder)))
    yield Contents(INSTALL, [Package(name) for need in host.needs for name in known[need]], facts)
    catalogue = replace(apps.catalogue, login_address=host.login_address, location=host.location)
    text = stored.text(CATALOGUE_FORMAT, catalogue)
    yield Contents(
        CATALOGUE, [Folder("/etc/muster"), Program(), File(str(CATALOGUE_PATH), text), *_venv_commands(host.venv)]
    )


def _venv_commands(venv: Venv | None) -> list[Command]:
    if not venv or _is_installed(venv.path, venv.requirements):
        return []
    command = Command(
        ["sh", "-c", _MAKE_VENV, "pip", venv.path, *venv.requirements],
        f"{venv.path} lacks some of apps_jupyter_requirements",
        Change(f"install in {venv.path}", ", ".join(venv.requirements)),
        seconds=3600,
        environment={**proxy_settings(), **{key: text for key, text in os.environ.items() if key.startswith("PIP_")}},
    )
    return [command]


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
