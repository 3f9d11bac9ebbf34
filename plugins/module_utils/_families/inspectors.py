"""Each family's part of the probe. A module is compiled anew for each call, so each is imported when it is used."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from .._core.clock import Clock
from .._core.runner import Runner


def inspect(asked: Mapping[str, Any], runner: Runner, clock: Clock) -> dict[str, Any]:
    family, member = asked["family"], asked["member"]
    if family == "standing":
        from .standing import inspect_standing

        return inspect_standing(member, runner, clock)
    if family == "slurm":
        from .slurm import inspection as slurm
        from .slurm.live import Live
        from .slurm.member import Member as SlurmMember

        return slurm.inspect_host(SlurmMember(**member), Live(**asked["live"]), runner, clock)
    if family == "telemetry":
        from .telemetry.inspection import inspect_telemetry_host
        from .telemetry.member import Member as TelemetryMember

        return inspect_telemetry_host(TelemetryMember(**member), runner, clock)
    if family == "hpcpack":
        from .hpcpack.inspection import inspect_hpcpack_host

        return inspect_hpcpack_host(member, runner, clock)
    if family == "cluster_base":
        from .cluster_base.inspection import inspect_machine

        return inspect_machine(member, runner, clock)
    if family == "apps":
        from .apps.inspection import inspect_apps_host

        return inspect_apps_host(member, runner, clock)
    if family == "autoscale":
        from .autoscale.hosts.inspection import inspect_autoscale_host

        return inspect_autoscale_host(member, runner, clock)
    from .._engine.joining.hosts import Member
    from .gridengine.inspection import inspect_gridengine_host
    from .pbs.inspection import inspect_pbs_host

    return (inspect_pbs_host if family == "pbs" else inspect_gridengine_host)(Member(**member), runner, clock)
