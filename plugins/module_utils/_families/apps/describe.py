"""From the inventory and the app files to each host's catalogue. No host is contacted."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path, PurePosixPath

from ..._core import typed
from ..._core.errors import MusterError
from ..._drivers.slurm import limits
from ..._engine.family import Spec
from ..._engine.inventory import ROLES_FOLDER, FamilyVariables, Inventory, options_of
from ..._host.names import check_address, check_path
from ..slurm.host import GROUPS
from ..slurm.settings import Settings
from ..slurm.variables import location_of
from .catalogue import App, Catalogue, parse_app
from .stages import Apps, AppsHost, Venv

_SHIPPED = ROLES_FOLDER / "apps/files"
_MOST_BYTES = 256 * 1024


def describe_apps(inventory: Inventory) -> Spec[Apps, AppsHost]:
    """Every variable but apps_packages and apps_login_address is read from the group's first host."""
    names, nodes = inventory.group("apps"), set(inventory.group("slurm_compute"))
    shared = options_of("apps").keys() - {"apps_packages", "apps_login_address"}
    first = inventory.first_of("apps", "apps", sorted(shared))
    apps, folder = _apps(first), _session_folder(first)
    compute = nodes.union(inventory.group("autoscale_image"))
    known = compute.union(*map(inventory.group, GROUPS))
    has_vnc = any(app.type == "vnc" for app in apps.values())
    maker = next((name for name in names if name in nodes and name in inventory.in_run), None)
    hosts = {}
    for host in inventory.checked("apps", names):
        if host.name not in known:
            raise MusterError(f"{host.name} is in apps, and no host of Slurm. Add it to slurm_login or slurm_compute.")
        if login := host["apps_login_address"] or "":
            check_address(login, host.where("apps_login_address"))
        venv = _venv(first) if host.name == maker and "jupyterlab" in first["apps_shipped"] else None
        needs = _needs(first, has_vnc, host.name in compute, bool(venv))
        if host.name in inventory.in_run:
            location = vars(location_of(host.variables))
            hosts[host.name] = AppsHost(host.name, needs, host["apps_packages"], login, location, venv)
    storage = "/home" if folder.startswith("~") else str(PurePosixPath(folder.partition("%u")[0] + "x").parent)
    return Spec(Apps(Catalogue(apps, folder, port_range(first), time_limit_seconds=_time_limit(first)), storage), hosts)


def _needs(first: FamilyVariables, has_vnc: bool, runs_sessions: bool, makes_venv: bool) -> list[str]:
    needs = []
    if runs_sessions:
        own_jupyter = first["apps_jupyter_command"] or first["apps_jupyter_venv"]
        needs += ["tls", "vnc", "vncpasswd"] if has_vnc else ["tls"]
        needs += [name for name in first["apps_shipped"] if not (name == "jupyterlab" and own_jupyter)]
    return [*needs, "venv"] if makes_venv else needs


def port_range(host: FamilyVariables) -> list[int]:
    match = re.fullmatch(r"\s*([0-9]{4,5})\s*-\s*([0-9]{4,5})\s*", host["apps_ports"])
    if not match or not 1024 <= int(match[1]) < int(match[2]) < 65536:
        raise MusterError(f"{host.where('apps_ports')} is {host['apps_ports']!r}. Give a range such as 20000-20999.")
    return [int(match[1]), int(match[2])]


def _time_limit(host: FamilyVariables) -> int | None:
    where = host.where("apps_time_limit")
    # Refuses what YAML has made of 8:00:00 without quotes.
    Settings.from_yaml({"TimeLimit": host.variables.get("apps_time_limit")}, where)
    if typed.is_unlimited(text := host["apps_time_limit"].strip()):
        return None
    if not (minutes := limits.minutes_or_none(text)):
        raise MusterError(f'{where} is {text!r}. Give a time of a minute or more, such as "8:00:00", or UNLIMITED.')
    return 60 * minutes


def _session_folder(host: FamilyVariables) -> str:
    folder: str = host["apps_session_folder"]
    check_path(folder.removeprefix("~"), host.where("apps_session_folder"))
    if not (folder.startswith("~/") or "%u" in folder):
        raise MusterError(
            f"{host.where('apps_session_folder')} is {folder}, the same for all. Start with ~/, or add %u."
        )
    return folder


def _venv(host: FamilyVariables) -> Venv | None:
    if not (path := host["apps_jupyter_venv"]):
        return None
    check_path(path, host.where("apps_jupyter_venv"))
    for each in host["apps_jupyter_requirements"]:
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]*==[\w.]+", each):
            raise MusterError(f"{host.where('apps_jupyter_requirements')} has {each!r}. Pin it, as in numpy==2.2.6.")
    return Venv(path, host["apps_jupyter_requirements"])


def _apps(host: FamilyVariables) -> dict[str, App]:
    if unknown := set(host["apps_shipped"]) - {path.stem for path in _SHIPPED.iterdir()}:
        raise MusterError(f"{host.where('apps_shipped')} has {min(unknown)}. Choose among jupyterlab and desktop.")
    apps = {name: read_app(name, _SHIPPED / f"{name}.yml") for name in host["apps_shipped"]}
    command = host["apps_jupyter_command"] or (_venv(host) and f"{host['apps_jupyter_venv']}/bin/jupyter-lab")
    if command and "jupyterlab" in apps:
        apps["jupyterlab"] = replace(
            apps["jupyterlab"], script=apps["jupyterlab"].script.replace("jupyter-lab", command.strip())
        )
    if not host["apps_catalogue"]:
        return apps
    folder = Path(host.variables.get("inventory_dir") or ".", host["apps_catalogue"])
    if not folder.is_dir():
        fix = "In AWX, give the job template inventory_dir." if host.variables.is_from_awx else "Correct it."
        where = host.where("apps_catalogue")
        raise MusterError(f"{where} leads to {folder}, which is no folder on the control node. {fix}")
    files: dict[str, Path] = {}
    for path in sorted(path for pattern in ("*", "*/config.*") for path in folder.glob(pattern)):
        name = path.stem if path.parent == folder else path.parent.name
        if path.suffix.lower() in (".yml", ".yaml") and name[0] != "." and files.setdefault(name, path) != path:
            raise MusterError(f"{files[name]} and {path} are both the app {name}. Keep one.")
    return apps | {name: read_app(name, path) for name, path in files.items()}


def read_app(name: str, path: Path) -> App:
    """Never through Ansible, to which a placeholder is a template. Scalars stay text, as `no` does for SCOW."""
    import yaml

    if path.stat().st_size > _MOST_BYTES:
        raise MusterError(f"{path} is over {_MOST_BYTES} bytes. Move its long scripts to files of their own.")
    try:
        document = yaml.load(path.read_bytes(), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        words = " ".join(str(error).split())[:300]
        raise MusterError(f"{path} is not YAML: {words}. Quote a value that starts with {{{{.") from None
    return parse_app(name, document, str(path))
