"""The plan on the control node: what the admin has allowed, and what the run keeps and says of the head's verdict."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._engine.inventory import FamilyVariables
from ..._engine.outcome import Diff
from ..._engine.running.foreseen import Foreseen
from ..._engine.running.run import Run
from ..._engine.schedulers import NodeOrder
from . import head_calls
from .head_calls import Planned
from .plan import Plan
from .spec import SlurmLocation


def consent_of(primary: FamilyVariables) -> dict[str, Any]:
    """As options of the modules."""
    return {option: bool(primary[f"slurm_{option}"]) for option in ("allow_stranding", "allow_unrehearsed")}


def plan_so_far(run: Run) -> Plan:
    return run.recall_or(Planned()).plan


def note_plan(run: Run, planned: Planned) -> None:
    plan = planned.plan
    is_worth_saying = plan.refusal or plan.findings or run.dry_run
    heading = "Slurm's plan, which is refused:" if plan.refusal else "Slurm's plan:"
    commands = [Diff("sacctmgr", "", "\n".join(plan.account_commands))] if plan.account_commands else []
    lines, diffs = plan.lines if is_worth_saying else [], [*planned.diffs, *commands]
    run.note(planned)
    # AWX makes it a variable of the next job, where a name that starts with slurm_ would be checked as one of ours.
    run.note(Foreseen("change_plan", plan.as_data(), heading, lines, diffs))


def accept(run: Run, on: str, planned: Planned) -> None:
    """Notes the plan, and stops the run if it is refused."""
    note_plan(run, planned)
    if planned.plan.refusal:
        raise MusterError(f"{on}: {planned.plan.refusal}")
    run.warn(*planned.plan.findings)


def plan_removal(run: Run, on: str, order: NodeOrder) -> NodeOrder:
    caller = run.on(on).using(SlurmLocation(**order.location))
    options = {**order.options, "records_refusal": not run.dry_run}
    try:
        planned = caller.call(head_calls.plan_removal, order.names, options)
    except MusterError:
        # The order itself meets the same fault and reports it, once the other schedulers have had their turn.
        return order
    accept(run, on, planned)
    return replace(order, options={**order.options, "planned": encode(planned.plan)})
