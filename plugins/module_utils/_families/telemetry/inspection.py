"""Telemetry's part of the probe."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.runner import Runner
from ..._engine.joining.hosts import HEADER
from ..._engine.manifest import UNIT_FOLDER
from ..._engine.probe import in_two_stages
from ..._host import network, paths
from ..._host.packages import Distribution
from ..._host.systemd import Systemd
from . import manifests
from .config import USER
from .member import EXPORTER_PORT, Member


def inspect_telemetry_host(member: Member, runner: Runner, clock: Clock) -> dict[str, Any]:
    distribution = Distribution.of_this_host()
    _check_user(member)
    found = _look(member, distribution, runner, Systemd(runner, clock))
    install = manifests.install_stage(member, distribution.manager, found)
    return in_two_stages(install, lambda: manifests.daemons_stage(member, found), runner, clock)


def _check_user(member: Member) -> None:
    """munge passes on a number, so the user must have the same one on every host."""
    if not member.uid:
        return
    own = paths.ids_of(USER)
    holder = None if own else paths.user_with(member.uid) or paths.group_with(member.uid)
    if (own and own[0] != member.uid) or holder not in (None, USER):
        fault = f"{USER} has the uid {own[0]}" if own else f"{holder} has the id {member.uid}"
        raise MusterError(
            f"{fault} on {member.name}, and telemetry_uid is {member.uid}. Set it to one that fits every host."
        )


def _look(member: Member, distribution: Distribution, runner: Runner, systemd: Systemd) -> manifests.Found:
    ours = distribution.installed(runner, manifests.packages_of(member, distribution.manager)["exporter"])
    foreign_exporter = member.exporter and not ours and not network.connection_fault("localhost", EXPORTER_PORT)
    if not member.monitor:
        return manifests.Found(foreign_exporter)
    units = systemd.units(["prometheus", "grafana-server"])
    our_unit = (read_text(Path(UNIT_FOLDER, "prometheus.service")) or "").startswith(HEADER)
    if member.monitor["prometheus"] and units["prometheus"].active and not our_unit:
        raise MusterError(
            f"{member.name} runs a Prometheus that Muster did not set up. Stop it, or set telemetry_prometheus: false "
            f"and have it read the targets and rules in {manifests.PROMETHEUS_FOLDER}."
        )
    grafana = Path(manifests.GRAFANA_PROVISIONING).is_dir()
    return manifests.Found(foreign_exporter, grafana, grafana and units["grafana-server"].active)
