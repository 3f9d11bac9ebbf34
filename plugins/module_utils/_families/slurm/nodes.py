"""Slurm's side of the node lifecycle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..._core.errors import MusterError
from ..._drivers.slurm.replies import Job, NodeStatus
from ..._engine.lifecycle import JOIN_REASON, MARK, Hold, Node, Step
from ..._host.network import addresses_of
from .amending import without_nodes
from .defaults import STATE_FOLDER
from .hazards import RELEASE_RESERVATION
from .head import Head
from .plan import Plan, PlanRefusedError, Terms
from .record import Record, load_record
from .request import Edit, merge
from .settings import Settings
from .transaction import transact

# slurmctld sets these by itself, and lifts them when the node registers.
_NOT_HEARD_REASONS = ("Not responding", "Node unexpectedly rebooted", "NO NETWORK ADDRESS FOUND")
_ASLEEP = {"POWERED_DOWN", "POWERING_DOWN"}


class SlurmNodes:
    """Slurm's nodes, for the lifecycle. `conf` describes the nodes that are to be defined, if any are."""

    def __init__(
        self, head: Head, conf: Settings | None = None, dynamic: bool = False, terms: Terms | None = None
    ) -> None:
        self._head, self._slurm = head, head.slurm
        self._conf, self._dynamic, self._terms = conf, dynamic, terms or Terms()
        self._statuses: dict[str, NodeStatus] = {}
        self.jobs: list[Job] = []
        self.warnings: list[str] = []
        self.plan = Plan()

    def plan_removal(self, names: Sequence[str]) -> list[dict[str, str]]:
        """Refuses, before any node is drained, a removal that would strand a job. Gives the diff.

        What the lifecycle refuses by itself, node by node, is left to it.
        """
        defined = self._record().nodes
        leaving = [name for name in names if name in defined]
        if not (leaving and self._slurm.primary_answers()):
            return []
        reserved = self._reserved()
        leaving = [name for name in leaving if name not in reserved]
        if not leaving:
            return []
        terms = replace(self._terms, leaving=leaving, spares_requiring_jobs=True)
        outcome = transact(self._head, lambda old: Edit(without_nodes(old, leaving)), dry_run=True, terms=terms)
        self._terms = replace(self._terms, planned=outcome.plan)
        self._keep(outcome.plan)
        return outcome.diff

    def observe(self, names: Sequence[str]) -> list[Node]:
        if not any(controller.up for controller in self._slurm.controllers()):
            raise MusterError("slurmctld does not answer. Start it, or run site.yml.")
        # Nodes first: a job that starts between the two looks is then seen.
        self._statuses = {status.name: status for status in self._slurm.nodes()}
        self.jobs = self._slurm.jobs()
        running: dict[str, list[str]] = {}
        queued: dict[str, list[str]] = {}
        for job in self.jobs:
            for name in job.nodes or job.required_nodes:
                (running if job.nodes else queued).setdefault(name, []).append(job.label)
        record, reserved = self._record(), self._reserved()
        return [
            replace(
                standing(self._statuses[name]),
                outdated=self._lacks_record(self._statuses[name], record),
                jobs=tuple(running.get(name, ())),
                required_by=tuple(queued.get(name, ())),
                keeps=reserved.get(name, ""),
            )
            if name in self._statuses
            else self._unknown(name, record)
            for name in names
        ]

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        with self._head.locked():
            self._apply(step, nodes, reason)

    def _apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        names = [node.name for node in nodes]
        if step in (Step.JOIN, Step.UPDATE):
            self._join(names)
        elif step is Step.RELEASE:
            self._slurm.resume(names)
        elif step is Step.DRAIN:
            self._slurm.drain(names, reason)
        elif step is Step.END_JOBS:
            labels = {label for node in nodes for label in (*node.jobs, *node.required_by)}
            self._slurm.cancel([job.id for job in self.jobs if job.label in labels])
        else:
            self._remove(names)

    def _reserved(self) -> dict[str, str]:
        return {
            name: f"the reservation {each.name} holds it, and would shrink or go. {RELEASE_RESERVATION}"
            for each in self._slurm.reservations()
            for name in each.nodes
        }

    def _record(self) -> Record:
        """The cluster's record, which is empty on any host but the primary controller."""
        return (self._head.link.is_symlink() and load_record(self._head.home(STATE_FOLDER))) or Record()

    def _lacks_record(self, status: NodeStatus, record: Record) -> bool:
        """Whether a join was cut short after slurmctld took the node. The next change would drop it again."""
        described = self._conf is not None and record.files and not Settings(record.conf).get("Include")
        return (
            not status.dynamic and status.name not in record.nodes and bool(status.name in record.removed or described)
        )

    def _unknown(self, name: str, record: Record) -> Node:
        if name in record.nodes:
            # A removal that was cut short before the record was written.
            return Node(name, hold=Hold.OURS, reason=f"{MARK}being removed", outdated=True)
        can_join = self._conf is not None or self._dynamic or name in record.removed
        fault = (
            "" if can_join else "Slurm has no definition of it. Add it to slurm_compute and run site.yml, or give conf."
        )
        return Node(name, joined=False, removed=name in record.removed, refusal=fault)

    def _join(self, names: list[str]) -> None:
        conf = self._conf or Settings()
        if self._dynamic:
            try:
                self._slurm.create_nodes(names, conf.pairs())
            except MusterError as error:
                raise MusterError(f"{error}. Dynamic nodes need room under MaxNodeCount in slurm_conf.") from None
            return

        def with_nodes(record: Record) -> Edit:
            back = {name: record.removed[name] for name in names if name in record.removed}
            removed = {name: known for name, known in record.removed.items() if name not in names}
            asked = {"nodes": {name: {"conf": conf.as_dict()} for name in names}}
            restored = replace(record, nodes={**record.nodes, **back}, removed=removed)
            edit = merge(restored, asked, pmix=False, resolves=lambda address: bool(addresses_of(address)))
            still_out = {name: record.removed[name] for name in edit.failed_nodes if name in record.removed}
            nodes = {name: known for name, known in edit.record.nodes.items() if name not in still_out}
            return replace(edit, record=replace(edit.record, nodes=nodes, removed={**removed, **still_out}))

        self._transact(with_nodes)

    def _remove(self, names: list[str]) -> None:
        if dynamic := [name for name in names if name in self._statuses and self._statuses[name].dynamic]:
            self._slurm.delete_nodes(dynamic)

        def without_them(record: Record) -> Edit:
            if not record.controllers:
                raise MusterError(
                    "Only the primary controller of a cluster that Muster built can remove it. Run this there."
                )
            foreign = {
                name: f"{name} is defined by a NodeName or Include in slurm_conf. Drop it there." for name in static
            }
            failed = {name: why for name, why in foreign.items() if name not in record.nodes}
            return Edit(without_nodes(record, names), failed)

        if static := [name for name in names if name not in dynamic]:
            self._transact(without_them)

    def _transact(self, change: Callable[[Record], Edit]) -> None:
        try:
            outcome = transact(self._head, change, terms=self._terms)
        except PlanRefusedError as refused:
            self.plan = refused.plan
            raise
        self._keep(outcome.plan)
        if failed := outcome.edit.failed_nodes:
            raise MusterError(" ".join(failed.values()))

    def _keep(self, plan: Plan) -> None:
        self.plan = plan
        self.warnings += [line for line in plan.findings if line not in self.warnings]


def standing(status: NodeStatus) -> Node:
    held = {"DRAIN", "FAIL"} & set(status.flags) or (
        status.state == "DOWN" and not status.reason.startswith(_NOT_HEARD_REASONS)
    )
    if status.dynamic and status.state == "FUTURE" and not held:
        return Node(status.name, hold=Hold.JOIN)
    if not held:
        hold = Hold.NONE
    elif status.reason == JOIN_REASON:
        hold = Hold.JOIN
    else:
        hold = Hold.OURS if status.reason.startswith(MARK) else Hold.FOREIGN
    # A held node that went DOWN while it was silent may stay so when it answers again, until it is resumed.
    silent = (not status.responding or (status.state == "DOWN" and not held)) and not _ASLEEP & set(status.flags)
    fault = ""
    if "INVALID_REG" in status.flags:
        fault = f"slurmctld refuses the hardware that slurmd reports ({status.reason}). Correct slurm_node_conf."
    elif hold in (Hold.NONE, Hold.JOIN) and silent:
        fault = (
            f"slurmctld does not hear from slurmd at {status.address}. "
            "Check that slurmd runs there, and that the controller reaches its port."
        )
    return Node(status.name, hold=hold, reason=status.reason if held else "", fault=fault, releasable=not fault)
