"""The settings of slurm.conf that name a program, and the hosts that run each."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import INCLUDE, SlurmConf, logical_lines
from .changes import Configuration
from .request import required_plugins

_NODES, _SUBMITTERS, _CONTROLLERS = ("compute",), ("compute", "login"), ("primary", "backup")
_RUN_BY = {
    **dict.fromkeys(("Prolog", "Epilog", "TaskProlog", "TaskEpilog", "HealthCheckProgram"), _NODES),
    **dict.fromkeys(("UnkillableStepProgram", "RebootProgram"), _NODES),
    **dict.fromkeys(("SrunProlog", "SrunEpilog"), _SUBMITTERS),
    **dict.fromkeys(("PrologSlurmctld", "EpilogSlurmctld", "ResvProlog", "ResvEpilog", "MailProg"), _CONTROLLERS),
    **dict.fromkeys(("ResumeProgram", "ResumeFailProgram", "SuspendProgram"), _CONTROLLERS),
    **dict.fromkeys(("SlurmctldPrimaryOnProg", "SlurmctldPrimaryOffProg"), _CONTROLLERS),
}
PROGRAM_KEYS = tuple(_RUN_BY)
EVERY_PART = ("compute", "login", "primary", "backup")
# The run that names the first also installs them, and every host has the second.
_OURS = ("/etc/muster/", "/usr/bin/systemctl")


def named(conf: SlurmConf, parts: Collection[str] = EVERY_PART) -> dict[str, str]:
    """The programs that a host with those parts runs, each with the setting that names it."""
    run_by = dict(_RUN_BY)
    if "reboot_from_controller" in conf.get("SlurmctldParameters").lower():
        run_by["RebootProgram"] = _CONTROLLERS
    if conf.get("JobCompType").endswith("script"):
        run_by["JobCompLoc"] = _CONTROLLERS
    found = {}
    for key, runners in run_by.items():
        for value in filter(str.strip, conf.settings.get(key.lower(), [])):
            path = value.split()[0] if key == "RebootProgram" else value
            # The controller sends a bare name from beside slurm.conf to the nodes.
            is_sent = key in ("Prolog", "Epilog") and "/" not in path
            if set(parts) & set(_CONTROLLERS if is_sent else runners) and (is_sent or _is_the_sites(path)):
                found[path] = key
    return found


def missing(programs: Iterable[str], conf_dir: Path) -> list[str]:
    """The programs that this host lacks or cannot execute.

    A pattern that matches nothing fails a job as a missing file does.
    """
    matches = {program: list(Path("/").glob(str(conf_dir / program).lstrip("/"))) for program in programs}
    return [
        program
        for program, paths in matches.items()
        if not paths or not all(path.is_file() and os.access(path, os.X_OK) for path in paths)
    ]


def check_present(host: str, programs: Mapping[str, str], conf_dir: Path) -> None:
    if absent := missing(programs, conf_dir):
        raise MusterError(f"{host} {lack(absent[0], programs[absent[0]])}")


def lack(program: str, key: str) -> str:
    return (
        f"lacks {program}, which {key} names, or cannot execute it. Install it there, or correct {key} in slurm_conf."
    )


def added(before: SlurmConf, after: SlurmConf, parts: Collection[str] = EVERY_PART) -> dict[str, str]:
    had = named(before, parts)
    return {program: key for program, key in named(after, parts).items() if program not in had}


def added_files(before: Configuration, after: Configuration) -> dict[str, str]:
    """The newly named files without which slurmd exits at a reconfigure, or fails every job."""

    def needed(each: Configuration) -> dict[str, str]:
        plugins = required_plugins(logical_lines(each.files.get("plugstack.conf", "")))
        lines = map(INCLUDE.fullmatch, logical_lines(each.files.get("slurm.conf", "")))
        includes = [line[1] for line in lines if line and "/" in line[1]]
        return dict.fromkeys(plugins, "plugstack.conf") | dict.fromkeys(includes, "Include")

    had = needed(before)
    return {path: key for path, key in needed(after).items() if path not in had}


def check_nodes_were_asked(new: Mapping[str, str], unasked: Collection[str], slurm: Slurm) -> None:
    """Refuses a new program unless every working node was checked for it.

    A node that is not in the run, or has failed in it, gets the new configuration all the same.
    """
    if not (new and unasked):
        return
    if names := [node.name for node in slurm.nodes() if node.name in unasked and node.responding and node.takes_jobs]:
        path, key = next(iter(new.items()))
        raise MusterError(
            f"Refused: {key} names {path}, and this run has not found it on {fold(names)}, whose jobs would fail "
            "without it. The configuration is unchanged. Run site.yml with every node, or drain those."
        )


def check_this_host_has(new: Mapping[str, str], conf_dir: Path) -> None:
    if absent := missing(new, conf_dir):
        raise MusterError(
            f"Refused: this host {lack(absent[0], new[absent[0]])} "
            "If only the nodes are to have it, set it with site.yml, which asks them."
        )


def _is_the_sites(path: str) -> bool:
    return path.startswith("/") and bool(path.strip("/")) and not path.startswith(_OURS)
