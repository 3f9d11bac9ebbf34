"""From the settings to a scaler for this host's scheduler, and from its plan to a result."""

from __future__ import annotations

from typing import Any

from ..._core.clock import Clock
from ..._core.errors import MusterError
from ..._core.runner import Runner
from ..._drivers.cyclecloud.client import CycleCloud
from ..._drivers.gridengine.client import GridEngine
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation as PbsInstallation
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import Installation
from ..._engine.joining.admission import Admission
from ..._engine.joining.removals import FOLDER, Removals
from .cycle import BatchScaler, Scaler
from .gridengine import GridEngineBatch
from .model import Offer
from .other_autoscalers import cron_jobs
from .pbs import PbsBatch
from .plan import Plan
from .resources import final_names
from .settings import SCHEDULERS, Settings
from .slurm_cycle import SlurmScaler


def scaler_for(settings: Settings, scheduler: str | None, runner: Runner, clock: Clock) -> Scaler:
    name, location = scheduler or settings.scheduler, settings.get("muster", "location", default={})
    if name not in SCHEDULERS:
        raise MusterError(f"The settings name no scheduler. Give one of {', '.join(SCHEDULERS)} as the scheduler.")
    shared = (settings, CycleCloud(settings.connection()), clock, FOLDER / f"autoscale-{name}.json", cron_jobs)
    if name == "slurm":
        return SlurmScaler(*shared, slurm=Slurm(Installation(runner, **location)))
    joining = (settings, Removals(FOLDER / f"{name}.json"), Admission())
    if name == "pbs":
        return BatchScaler(*shared, batch=PbsBatch(Pbs(runner, PbsInstallation.find(**location)), *joining))
    return BatchScaler(*shared, batch=GridEngineBatch(GridEngine(runner, **location), *joining))


def run_cycle(scaler: Scaler, dry_run: bool) -> dict[str, Any]:
    shadow = bool(scaler.settings.get("read_only"))
    plan = scaler.cycle(dry_run) if dry_run or not shadow else scaler.shadow()
    return {
        "changed": bool(plan.actions) and not shadow,
        "actions": described(plan),
        "unplaced": plan.demand.unplaced,
        "errors": scaler.faults,
        "warnings": [*scaler.settings.warnings, *scaler.warnings, *filter(None, [scaler.standby])],
    }


def undefined_resources(scaler: Scaler) -> list[str]:
    """A warning for each default resource that PBS or Grid Engine lacks. It uses what the scaler's last look read."""
    if not isinstance(scaler, BatchScaler):
        return []
    batch, names = scaler.batch, final_names(scaler.settings.rules)
    if isinstance(batch, GridEngineBatch):
        lacking = {name for name in names if not batch.table.find(name)}
    else:
        given = batch.join_settings(Offer("", "", dict.fromkeys(names, "")))["resources"]
        lacking = names - {*given, "host", "vnode", *scaler.settings.get("pbspro", "read_only_resources", default=[])}
    return [f"The default resource {name} has no effect until the scheduler defines it." for name in sorted(lacking)]


def described(plan: Plan) -> list[dict[str, str]]:
    return [
        {
            "action": each.kind,
            "name": each.name,
            "reason": each.reason,
            "nodearray": each.nodearray,
            "placement_group": each.offer.placement_group if each.offer else "",
        }
        for each in plan.actions
    ]
