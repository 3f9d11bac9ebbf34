"""Carries out a manifest's steps, all but users and packages, in one visit to the host."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.files import LOCK_SECONDS, SLURM_LOCK, give_to, locked, make_folder, read_text, write_atomically
from .._core.reporting import file_diff
from .._core.runner import Runner
from .._host.packages import Distribution
from .._host.systemd import Systemd
from .manifest import HEADER_MARK

REPLACED_FOLDER = Path("/var/backups/muster/replaced")
_SERVICE_SECONDS = 120
# A restart of one of these would fail another run's change, which would then be rolled back.
_CLUSTERS_OWN = ("slurmctld", "slurmdbd", "munge", "mariadb")


def carry_out(
    steps: Mapping[str, Any], secrets: Mapping[str, str], runner: Runner, clock: Clock, label: Callable[[str], object]
) -> dict[str, Any]:
    """`secrets` are the keys by name, in base64. `label` gives a path its SELinux label."""
    concerns_cluster = any(each["name"] in _CLUSTERS_OWN for each in steps["services"])
    with locked(SLURM_LOCK, clock, LOCK_SECONDS) if concerns_cluster else nullcontext():
        return _carry_out(steps, secrets, runner, clock, label)


def _carry_out(
    steps: Mapping[str, Any], secrets: Mapping[str, str], runner: Runner, clock: Clock, label: Callable[[str], object]
) -> dict[str, Any]:
    for folder in steps["folders"]:
        make_folder(Path(folder["path"]), 0o700)
        _set_access(folder)
    diff = [shown for file in steps["files"] if (shown := _write(file))]
    for path in map(Path, steps["set_aside"]):
        write_atomically(path.with_name(f"{path.name}.before-muster"), path.read_bytes(), 0o600)
    for path in map(Path, steps["unwanted"]):
        path.unlink(missing_ok=True)
    for key in steps["key_files"]:
        make_folder(Path(key["path"]).parent, 0o700, key["owner"])
        write_atomically(Path(key["path"]), base64.b64decode(secrets[key["name"]]), 0o600, key["owner"])
    for each in (*steps["folders"], *steps["files"], *steps["key_files"]):
        label(each["path"])
    if steps["holds"]:
        Distribution.of_this_host().hold(runner, steps["holds"])
    systemd = Systemd(runner, clock)
    if steps["reload_units"]:
        systemd.reload_units()
    _run_services(systemd, steps["services"])
    for command in steps["commands"]:
        if (reply := runner.run(command["argv"], changing=True, stdin=command["stdin"], timeout=600)).status:
            raise MusterError(f"{command['finding']}, and {command['argv'][0]} could not mend that: {reply.words}")
    return {"changed": True, "diff": diff}


def _write(file: Mapping[str, Any]) -> dict[str, str] | None:
    path = Path(file["path"])
    before = read_text(path)
    if before is not None and (file["only_if_missing"] or before == file["content"]):
        _set_access(file)
        return None
    # Our own file's edits are drift. What was there before us is the site's or a package's, and is kept once.
    copy = REPLACED_FOLDER / path.relative_to("/")
    if before and HEADER_MARK not in before and not copy.exists():
        make_folder(REPLACED_FOLDER.parent, 0o700)
        make_folder(copy.parent, 0o700)
        write_atomically(copy, path.read_bytes(), 0o600)
    make_folder(path.parent, 0o755)
    write_atomically(path, file["content"].encode(), int(file["mode"], 8), file["owner"])
    return file_diff(path, before, file["content"])


def _set_access(wanted: Mapping[str, Any]) -> None:
    give_to(Path(wanted["path"]), wanted["owner"])
    Path(wanted["path"]).chmod(int(wanted["mode"], 8))


def _run_services(systemd: Systemd, services: Sequence[Mapping[str, Any]]) -> None:
    units = systemd.units([each["name"] for each in services])
    for each in services:
        if units[each["name"]].enabled != each["running"]:
            systemd.set_enabled(each["name"], each["running"])
        if not each["only_at_boot"]:
            systemd.bring_to(each["name"], each["state"])
    for each in services:
        if each["state"] not in ("stopped", "enabled") and not each["awaits_admission"]:
            log_file = each["log_file"] and Path(each["log_file"])
            systemd.require(each["name"], each["address"], each["port"], _SERVICE_SECONDS, log_file)
