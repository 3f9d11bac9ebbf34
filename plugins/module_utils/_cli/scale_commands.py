"""What each command of `muster scale` does. Those that only show things take no lock and store nothing."""

from __future__ import annotations

import argparse
import code
import json
import syslog
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.runner import Runner
from .._drivers.gridengine.replies import listed
from .._engine.lifecycle import Wanted
from .._families.autoscale import constraints, orders, views
from .._families.autoscale.assembly import described, scaler_for
from .._families.autoscale.cycle import BatchScaler
from .._families.autoscale.explain import explain, explain_slurm
from .._families.autoscale.gridengine import GridEngineBatch
from .._families.autoscale.plan import NodePair, Plan
from .._families.autoscale.settings import CONFIG_PATH, Settings
from .._families.autoscale.slurm_cycle import SlurmScaler
from .._families.autoscale.support import write_archive
from .output import visible, write_rows

_NODE_COLUMNS = ("name", "hostname", "job_ids", "state", "exists", "managed", "vm_size", "placement_group")
_BUCKET_COLUMNS = ("nodearray", "placement_group", "vm_size", "vcpu_count", "pcpu_count", "memory", "available_count")


class Commands:
    def __init__(self, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
        self._given, self._out, self._err = given, out, err
        self._settings, self._runner = Settings.load(given.config or CONFIG_PATH), Runner(syslog.syslog)
        self._say(err, (f"warning: {each}" for each in self._settings.warnings))
        self._scaler = scaler_for(self._settings, given.scheduler, self._runner, Clock())

    def run(self) -> int:
        name = self._given.command
        if name in _ON_NAMED_NODES:
            scaler = self._batch_scaler()
            if self._settings.get("read_only"):
                raise MusterError("The settings have read_only, as in shadow mode, so nothing is changed.")
            with scaler.locked():
                pairs = orders.chosen_pairs(scaler.look(), self._given.hostnames, self._given.node_names)
                _ON_NAMED_NODES[name](self, scaler, pairs)
        else:
            _OTHER_COMMANDS[name](self)
        self._say(self._err, (f"warning: {each}" for each in self._scaler.warnings))
        self._say(self._err, (f"error: {each}" for each in self._scaler.faults))
        return int(bool(self._scaler.faults))

    def autoscale(self) -> None:
        """Runs one cycle. The table is left out unless asked for or on a terminal, since it would flood the journal."""
        shadow = self._settings.get("read_only")
        plan = self._scaler.shadow() if shadow else self._scaler.cycle(dry_run=False)
        would = "would " if shadow else ""
        self._say(self._err, (f"{would}{each.kind} {each.name}: {each.reason}" for each in plan.actions))
        if self._out.isatty() or self._given.output_format or self._given.output_columns:
            self._show_nodes(views.node_rows(plan, with_new=True))

    def demand(self) -> None:
        self._show_nodes(views.node_rows(self._scaler.look(), with_new=True))

    def nodes(self) -> None:
        holds = constraints.from_text(self._given.constraint_expr)
        self._show_nodes(row for row in views.node_rows(self._scaler.look(), with_new=False) if holds(row.values))

    def buckets(self) -> None:
        holds = constraints.from_text(self._given.constraint_expr)
        rows = (row for row in views.bucket_rows(self._scaler.look()) if holds(row.values))
        self._show(rows, (*_BUCKET_COLUMNS, *self._own_columns()[1:], "limited_by"), "table")

    def limits(self) -> None:
        self._show(views.bucket_rows(self._scaler.look()), (*_BUCKET_COLUMNS, "limited_by", "limits"), "json")

    def jobs(self) -> None:
        self._print(self._jobs_and_nodes()["jobs"])

    def scheduler_nodes(self) -> None:
        self._print(self._jobs_and_nodes()["nodes"])

    def jobs_and_nodes(self) -> None:
        self._print(self._jobs_and_nodes())

    def analyze(self) -> None:
        plan, scaler, job_id = self._scaler.look(), self._scaler, self._given.job_id
        if isinstance(scaler, SlurmScaler):
            self._say(self._out, explain_slurm(job_id, scaler.jobs, plan))
        else:
            self._say(self._out, explain(job_id, self._batch_scaler().queue.requests, plan))

    def validate(self) -> None:
        plan, scaler, settings = self._scaler.look(), self._scaler, self._settings
        scaler.faults += [f"Another autoscaler is enabled: {each}." for each in scaler.other_autoscalers()]
        if not plan.offers:
            scaler.faults.append("No node array is managed. Check autoscale.enabled in the template.")
        arrays = {"default", *scaler.cloud.cluster().nodearrays}
        scaler.faults += [
            f"The settings name the node array {name}, which the cluster lacks."
            for name in settings.nodearrays_named() - arrays
        ]
        if isinstance(scaler, BatchScaler) and isinstance(scaler.batch, GridEngineBatch):
            scaler.faults += scaler.batch.check(plan.offers)
        if not scaler.faults:
            self._say(self._out, ["The settings are valid."])

    def queues(self) -> None:
        cell = self._gridengine().layout.cell
        rows = [
            {"qname": name, "hostgroup": group, "hostname": host}
            for name, queue in cell.queues.items()
            for group in listed(queue["hostlist"])
            for host in sorted(each for each in cell.reached_from([group]) if each[0] != "@") or [""]
        ]
        write_rows(self._out, "table", ("qname", "hostgroup", "hostname"), rows)

    def complexes(self) -> None:
        table, relevant = self._gridengine().table, self._settings.get("gridengine", "relevant_complexes")
        shown = (
            each
            for each in table.by_name.values()
            if self._given.include_irrelevant or not relevant or {each.name, each.shortcut} & {*relevant, "ccnodeid"}
        )
        self._out.write(table.text(shown))

    def support_archive(self) -> None:
        scaler, name = self._scaler, self._given.scheduler or self._settings.scheduler
        path = self._given.archive or Path(f"{name}_support-{int(time.time())}.tar.gz")
        journal = ["journalctl", "--quiet", "--lines=5000", "--unit=muster-autoscale", "--unit=muster-keys"]
        parts: dict[str, Callable[[], Any]] = {
            "autoscale.json": lambda: {
                **self._settings.given,
                "muster": {**self._settings.get("muster", default={}), "node": None},
            },
            "plan.json": lambda: described(scaler.look()),
            "timers.json": lambda: asdict(scaler.memory),
            "jobs_and_nodes.json": self._jobs_and_nodes,
            "cluster.json": lambda: asdict(scaler.cloud.cluster()),
            "vms.json": lambda: [asdict(vm) for vm in scaler.cloud.nodes()],
            "journal.txt": lambda: self._runner.run(journal).stdout,
        }
        if name == "gridengine":
            parts["queues.json"] = lambda: self._gridengine().layout.cell.queues
            parts["hostgroups.json"] = lambda: self._gridengine().layout.cell.groups
            parts["pes.json"] = lambda: self._gridengine().layout.environments
            parts["complexes.json"] = lambda: asdict(self._gridengine().table)
        write_archive(path, parts, scaler.cloud.connection.password)
        self._say(self._out, [f"Wrote {path}"])

    def shell(self) -> None:
        names = {"scaler": self._scaler, "plan": self._scaler.look(), "cloud": self._scaler.cloud}
        code.interact(f"Defined: {', '.join(names)}", local=names, exitmsg="")

    def serve(self) -> None:
        from .._families.autoscale.hosts.key_server import serve

        serve(self._settings, self._runner, lambda line: self._say(self._err, [line]))

    def join_nodes(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        orders.join(scaler, pairs, self._given.include_permanent)

    def join_cluster(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        orders.join(scaler, pairs, include_removed=True)

    def offline(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        self._show_states(orders.bring_to(scaler, pairs, Wanted("drained", self._given.comment)))

    def drain_node(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        self._show_states(orders.bring_to(scaler, pairs, Wanted("drained")))

    def online(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        self._show_states(orders.bring_to(scaler, pairs, Wanted("online")))

    def remove_nodes(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        self._show_states(orders.bring_to(scaler, pairs, Wanted("absent", force=self._given.force)))

    def delete_nodes(self, scaler: BatchScaler, pairs: Sequence[NodePair]) -> None:
        orders.delete(scaler, pairs, self._given.force)

    def _batch_scaler(self) -> BatchScaler:
        if not isinstance(self._scaler, BatchScaler):
            raise MusterError("This is for PBS and Grid Engine. On Slurm, use scontrol update State=POWER_DOWN_ASAP.")
        return self._scaler

    def _gridengine(self) -> GridEngineBatch:
        batch = self._scaler.batch if isinstance(self._scaler, BatchScaler) else None
        if not isinstance(batch, GridEngineBatch):
            raise MusterError(f"{self._given.command} is for Grid Engine alone.")
        batch.read()
        return batch

    def _jobs_and_nodes(self) -> dict[str, Any]:
        if isinstance(self._scaler, SlurmScaler):
            plan: Plan = self._scaler.look()
            fields = ("label", "state", "reason", "partitions", "nodes", "cpus")
            jobs = [{key: vars(job)[key] for key in fields} for job in self._scaler.jobs]
            return {"jobs": jobs, "nodes": [views.entry_record(pair.entry) for pair in plan.pairs if pair.entry]}
        queue = self._batch_scaler().batch.read()
        return {
            "jobs": list(map(views.job_record, queue.requests)),
            "nodes": list(map(views.entry_record, queue.entries)),
        }

    def _own_columns(self) -> tuple[str, ...]:
        scheduler = self._given.scheduler or self._settings.scheduler
        return ("/slots", "hostgroups") if scheduler == "gridengine" else ("/ncpus",)

    def _show_nodes(self, rows: Iterable[views.Row]) -> None:
        own = self._settings.get("output_columns", default=(*_NODE_COLUMNS, *self._own_columns(), "reason"))
        self._show(rows, own.split(",") if isinstance(own, str) else list(map(str, own)), "table")

    def _show(self, rows: Iterable[views.Row], columns: Sequence[str], form: str) -> None:
        headings, cells = views.table(list(rows), self._given.output_columns or columns, self._given.long)
        write_rows(self._out, self._given.output_format or form, headings, cells)

    def _show_states(self, nodes: dict[str, Any]) -> None:
        self._say(self._out, (f"{name}: {node['state']}" for name, node in nodes.items()))

    def _print(self, found: Any) -> None:
        self._out.write(json.dumps(found, indent=2, default=sorted) + "\n")

    @staticmethod
    def _say(stream: TextIO, lines: Iterable[str]) -> None:
        stream.writelines(f"{visible(line)}\n" for line in lines)
        stream.flush()


_ON_NAMED_NODES: dict[str, Callable[[Commands, BatchScaler, Sequence[NodePair]], None]] = {
    "join_nodes": Commands.join_nodes,
    "join_cluster": Commands.join_cluster,
    "drain_node": Commands.drain_node,
    "offline": Commands.offline,
    "online": Commands.online,
    "remove_nodes": Commands.remove_nodes,
    "delete_nodes": Commands.delete_nodes,
}
_OTHER_COMMANDS: dict[str, Callable[[Commands], None]] = {
    "autoscale": Commands.autoscale,
    "demand": Commands.demand,
    "buckets": Commands.buckets,
    "limits": Commands.limits,
    "nodes": Commands.nodes,
    "jobs": Commands.jobs,
    "scheduler_nodes": Commands.scheduler_nodes,
    "jobs_and_nodes": Commands.jobs_and_nodes,
    "analyze": Commands.analyze,
    "validate": Commands.validate,
    "queues": Commands.queues,
    "complexes": Commands.complexes,
    "support_archive": Commands.support_archive,
    "shell": Commands.shell,
    "serve": Commands.serve,
}
