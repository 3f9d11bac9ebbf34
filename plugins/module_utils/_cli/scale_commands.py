"""What each command of `muster scale` does. Those that only show things take no lock and store nothing."""

from __future__ import annotations

import argparse
import code
import json
import runpy
import syslog
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, TextIO

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.runner import Runner
from .._drivers.cyclecloud.client import CycleCloud
from .._drivers.cyclecloud.replies import without_secrets
from .._drivers.gridengine.replies import listed
from .._engine.lifecycle import Wanted
from .._families.autoscale import constraints, creating, orders, views
from .._families.autoscale.assembly import described, scaler_for, undefined_resources
from .._families.autoscale.cycle import BatchScaler, Scaler
from .._families.autoscale.explain import explain, explain_slurm
from .._families.autoscale.gridengine import GridEngineBatch
from .._families.autoscale.plan import NodePair, Plan
from .._families.autoscale.rebooting import Reboot, SlurmCloudNodes
from .._families.autoscale.settings import CONFIG_PATH, Settings
from .._families.autoscale.slurm_cycle import SlurmScaler
from .._families.autoscale.support import write_archive
from .output import visible, write_rows
from .scale import TABLES

_NODE_COLUMNS = ("name", "hostname", "job_ids", "state", "exists", "managed", "vm_size", "placement_group")
_BUCKET_COLUMNS = ("nodearray", "placement_group", "vm_size", "vcpu_count", "pcpu_count", "memory", "available_count")


class Commands:
    """Each command is the method of its name."""

    def __init__(self, given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
        self._given, self._out, self._err = given, out, err
        self._has_failed = False
        self._settings, self._runner = Settings.load(given.config or CONFIG_PATH), Runner(syslog.syslog)
        self._say(err, (f"warning: {each}" for each in self._settings.warnings))

    def run(self) -> int:
        try:
            getattr(self, self._given.command)()
        finally:
            self._report_faults()
        return int(self._has_failed)

    def _report_faults(self) -> None:
        if scaler := vars(self).get("_scaler"):
            self._say(self._err, (f"warning: {each}" for each in scaler.warnings))
            self._say(self._err, (f"error: {each}" for each in scaler.faults))
            self._has_failed |= bool(scaler.faults)
            scaler.warnings, scaler.faults = [], []

    @cached_property
    def _scaler(self) -> Scaler:
        """Made late, since the commands on settings and on CycleCloud need no scheduler."""
        return scaler_for(self._settings, self._given.scheduler, self._runner, Clock())

    def autoscale(self) -> None:
        """Runs one cycle. The table is left out unless asked for or on a terminal, since it would flood the journal."""
        shadow = self._settings.get("read_only")
        plan = self._scaler.shadow() if shadow else self._scaler.cycle(dry_run=False)
        would = "would " if shadow else ""
        if self._scaler.standby and self._out.isatty():
            self._scaler.warnings.append(self._scaler.standby)
        self._say(self._err, (f"{would}{each.kind} {each.name}: {each.reason}" for each in plan.actions))
        if self._out.isatty() or self._given.output_format or self._given.output_columns:
            self._show(views.node_rows(plan, with_new=True))

    def demand(self) -> None:
        self._show(views.node_rows(self._scaler.look(), with_new=True))

    def nodes(self) -> None:
        holds = constraints.compiled(self._expressions(), "The constraint")
        self._show(row for row in views.node_rows(self._scaler.look(), with_new=False) if holds(row.values))

    def buckets(self) -> None:
        holds = constraints.compiled(self._expressions(), "The constraint")
        rows = (row for row in views.bucket_rows(self._scaler.look()) if holds(row.values))
        self._show(rows)

    def limits(self) -> None:
        self._show(views.bucket_rows(self._scaler.look()), "json")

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
        scaler.warnings += undefined_resources(scaler)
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
            "autoscale.json": self._shown_settings,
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
        if script := self._given.script:
            runpy.run_path(str(script), {**names, "shell_args": self._given.rest}, "__main__")
        else:
            code.interact(f"Defined: {', '.join(names)}", local=names, exitmsg="")

    def config(self) -> None:
        self._print(self._shown_settings())

    def connect(self) -> None:
        cloud = self._cloud()
        count, given = len(cloud.cluster().nodearrays), cloud.connection
        self._say(self._out, [f"{given.url} lets {given.username} read {given.cluster}. Node arrays: {count}."])

    def debug_cluster_status(self) -> None:
        self._print(self._cloud().status(self._given.nodes))

    def default_output_columns(self) -> None:
        names = [self._given.table] if self._given.table else TABLES
        self._print({"output-columns": {name: self._columns(name) for name in names}})

    def validate_constraint(self) -> None:
        constraints.compiled(expressions := self._expressions(), "The constraint")
        self._print(expressions[0] if len(expressions) == 1 else expressions)

    def retry_failed_nodes(self) -> None:
        self._check_may_change()
        cloud = self._cloud()
        if failed := [f"{vm.name} was {vm.progress}, and is tried again." for vm in cloud.nodes() if vm.failed]:
            cloud.retry_failed()
        self._say(self._out, failed or ["No node has failed."])

    def create_nodes(self) -> None:
        given, scaler = self._given, self._batch_scaler()
        if given.nodes and given.slots:
            raise MusterError("--nodes and --slots are both given. Give one.")
        named = {"node.nodearray": given.nodearray, "node.vm_size": given.vm_size}
        shares = given.strategy != "scatter" and (given.exclusive_task or not given.exclusive)
        order = creating.Order(
            given.slots or given.nodes or 1,
            not (given.slots and shares),
            [*self._expressions(), {key: value for key, value in named.items() if value}],
            given.placement_group,
            given.name_format,
            given.software_configuration,
            {**({"KeepAlive": True} if given.keep_alive else {}), **given.node_attribute_overrides},
        )
        if given.dry_run:
            self._show(views.new_rows(creating.chosen_offers(scaler, order).elements()))
            return
        with self._changing():
            made = {vm.id for vm in creating.create(scaler, order, creating.chosen_offers(scaler, order))}
        self._show(row for row in views.node_rows(scaler.look(), False) if row.values.get("node.ccnodeid") in made)

    def restart_nodes(self) -> None:
        self._reboot("restart", self._given.hostnames, self._given.node_names)

    def reimage_nodes(self) -> None:
        self._reboot("reimage", self._given.hostnames, self._given.node_names)

    def serve(self) -> None:
        from .._families.autoscale.hosts.key_server import serve

        serve(self._settings, self._runner, lambda line: self._say(self._err, [line]))

    def join_nodes(self) -> None:
        with self._named_nodes() as named:
            orders.join(*named, self._given.include_permanent)

    def join_cluster(self) -> None:
        with self._named_nodes() as named:
            orders.join(*named, include_removed=True)

    def offline(self) -> None:
        self._bring_to(Wanted("drained", self._given.comment or None))

    def drain_node(self) -> None:
        self._bring_to(Wanted("drained"))

    def online(self) -> None:
        self._bring_to(Wanted("online"))

    def remove_nodes(self) -> None:
        self._bring_to(Wanted("absent", force=self._given.force))

    def delete_nodes(self) -> None:
        with self._named_nodes() as named:
            orders.delete(*named, self._given.force)

    def _bring_to(self, wanted: Wanted) -> None:
        with self._named_nodes() as named:
            nodes = orders.bring_to(*named, wanted)
        self._say(self._out, (f"{name}: {node['state']}" for name, node in nodes.items()))

    def _reboot(self, verb: str, hostnames: Sequence[str], names: Sequence[str]) -> None:
        scaler = self._scaler
        with self._changing():
            pairs = orders.chosen_pairs(scaler.look(), hostnames, names)
            if isinstance(scaler, SlurmScaler):
                reboot = Reboot(scaler, SlurmCloudNodes(scaler.slurm), verb)
            else:
                reboot = Reboot(scaler, self._batch_scaler().batch.nodes(lambda name: {}, "drained"), verb)
            self._say(self._out, (f"{name}: CycleCloud is to {verb} it" for name in reboot.begin(pairs)))
        self._report_faults()
        arrays = (pair.offer.nodearray for pair in pairs if pair.offer)
        self._say(self._out, (f"{name}: up again" for name in reboot.finish(self._boot_timeout(arrays))))

    def _boot_timeout(self, arrays: Iterable[str]) -> float:
        longest = max(self._settings.timeout("boot_timeout", name) for name in ("default", *arrays))
        return float(self._given.timeout or longest)

    def _check_may_change(self) -> None:
        if self._settings.get("read_only"):
            raise MusterError("The settings have read_only, as in shadow mode, so nothing is changed.")

    def _changing(self) -> AbstractContextManager[Any]:
        self._check_may_change()
        return self._scaler.locked()

    @contextmanager
    def _named_nodes(self) -> Iterator[tuple[BatchScaler, list[NodePair]]]:
        scaler = self._batch_scaler()
        with self._changing():
            yield scaler, orders.chosen_pairs(scaler.look(), self._given.hostnames, self._given.node_names)

    def _cloud(self) -> CycleCloud:
        cloud = CycleCloud(self._settings.connection())
        self._say(self._err, (f"warning: {each}" for each in cloud.warnings))
        return cloud

    def _expressions(self) -> list[Any]:
        return list(map(constraints.parsed, self._given.constraint_expr))

    def _shown_settings(self) -> dict[str, Any]:
        """Without secrets, and without what Slurm's new VMs are sent."""
        own = {key: value for key, value in self._settings.get("muster", default={}).items() if key != "node"}
        return dict(without_secrets({**self._settings.given, **({"muster": own} if own else {})}))

    def _batch_scaler(self) -> BatchScaler:
        if not isinstance(self._scaler, BatchScaler):
            raise MusterError(
                f"{self._given.command} is for PBS and Grid Engine. On Slurm, give resume or suspend a --node-list, "
                "or use the playbooks drain and resume."
            )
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

    def _columns(self, command: str) -> list[str]:
        settings, is_engine = self._settings, (self._given.scheduler or self._settings.scheduler) == "gridengine"
        if command == "buckets":
            usual = (*_BUCKET_COLUMNS, *(["hostgroups"] if is_engine else []), "limited_by")
        elif command == "limits":
            usual = (*_BUCKET_COLUMNS, "limited_by", "limits")
        else:
            built_in = (*_NODE_COLUMNS, *(("/slots", "hostgroups") if is_engine else ("/ncpus",)), "reason")
            usual = settings.get("output-columns", "default") or settings.get("output_columns", default=built_in)
        own = settings.get("output-columns", command) or usual
        return own.split(",") if isinstance(own, str) else list(map(str, own))

    def _show(self, rows: Iterable[views.Row], form: str = "table") -> None:
        columns = self._given.output_columns or self._columns(self._given.command)
        headings, cells = views.table(list(rows), columns, self._given.long)
        write_rows(self._out, self._given.output_format or form, headings, cells)

    def _print(self, found: Any) -> None:
        self._out.write(json.dumps(found, indent=2, default=sorted) + "\n")

    @staticmethod
    def _say(stream: TextIO, lines: Iterable[str]) -> None:
        stream.writelines(f"{visible(line)}\n" for line in lines)
        stream.flush()
