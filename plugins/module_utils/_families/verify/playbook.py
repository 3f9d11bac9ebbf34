"""The playbook verify: the acceptance test of a Slurm cluster."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ..._core.errors import MusterError, visible_text
from ..._core.hostlist import fold, fold_by_text
from ..._core.typed import is_blank
from ..._engine.family import AnyFamily
from ..._engine.inventory import Inventory
from ..._engine.jobs.named_nodes import hosts_matching
from ..._engine.running.job import Job
from ..._engine.running.run import Run
from ..._engine.running.steps import Once
from ..cluster_base.describe import mounts_home
from ..readiness.describe import needs_of
from ..slurm.variables import location_of, node_name
from ..software.describe import software_of
from .spec import CHECKS, PASSED, Declared, Order, Verdicts
from .trying import first_member, try_nodes


class Verify(Job):
    def describe(self) -> None:
        run, inventory = self.run, self.run.inventory
        if not (inventory.group("slurm_controller") and inventory.group("slurm_compute")):
            raise MusterError("verify is for a Slurm cluster, and needs hosts in slurm_controller and slurm_compute.")
        given = inventory.variables("verify", run.began[0])
        named = given.variables.get("nodes")
        hosts = hosts_matching(run, named) if not is_blank(named) else run.link.hosts_in_limit()
        families = [family for family in inventory.families if family.is_used(inventory)]
        nodes = {
            node_name(inventory.variables_of(host)): _declared(inventory, families, host)
            for host in hosts
            if inventory.is_in(host, "slurm_compute")
        }
        if not nodes:
            raise MusterError("No compute node is left to try. Correct nodes, or --limit.")
        ours = inventory.variables("cluster_base", self._submitter)["cluster_users"] or {}
        user = (given["user"] or "").strip() or next(iter(ours), "")
        options = [
            f"--{name}={given[name].strip()}" for name in ("account", "reservation") if not is_blank(given[name])
        ]
        run.note(Order(user, nodes, given.within("wait_timeout", 1, 10**7), (given["module"] or "").strip(), options))

    def plan(self) -> list[Once]:
        controller = self.run.inventory.group("slurm_controller")[0]
        return [
            Once("Choose a user", self._choose_user, controller, lambda run: not run.recall(Order).user),
            Once("Run a job on each node", self._try, self._submitter, waits_for="the jobs to have their turn"),
        ]

    def report(self) -> list[str] | None:
        verdicts = self.run.find(Verdicts)
        return list(report_lines(self.run.recall(Order).user, verdicts)) if verdicts else None

    def results(self) -> dict[str, Any]:
        verdicts = self.run.find(Verdicts)
        return {"bad_nodes": sorted(verdicts.faults)} if verdicts else {}

    @property
    def _submitter(self) -> str:
        inventory = self.run.inventory
        return (inventory.group("slurm_login") or inventory.group("slurm_controller"))[0]

    def _choose_user(self, run: Run) -> None:
        controller = run.inventory.group("slurm_controller")[0]
        user = run.on(controller).using(location_of(run.inventory.variables_of(controller))).call(first_member)
        if not user:
            raise MusterError("Muster has made no user, and has put none in an account. Name one, with -e user=NAME.")
        run.note(replace(run.recall(Order), user=user))

    def _try(self, run: Run) -> None:
        order, location = run.recall(Order), location_of(run.inventory.variables_of(self._submitter))
        if run.dry_run:
            run.advise(f"Without --check, it runs jobs as {order.user} on {fold(order.nodes)}.")
            return
        verdicts = run.on(self._submitter).using(location).call(try_nodes, order)
        run.note(verdicts)
        if verdicts.faults:
            raise MusterError(f"{fold(verdicts.faults)} did not pass. The summary says why.")


def report_lines(user: str, verdicts: Verdicts) -> Iterator[str]:
    """Nodes with the same results share a row."""

    def cell(verdict: str | None) -> str:
        return "-" if verdict is None else PASSED if verdict == PASSED else "FAILED"

    rows = fold_by_text(
        {node: " ".join(cell(own.get(each)) for each in CHECKS) for node, own in verdicts.by_node.items()}
    )
    table = [["NODES", *map(str.upper, CHECKS)], *([nodes, *cells.split()] for nodes, cells in rows.items())]
    widths = [max(map(len, column)) for column in zip(*table)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    faults = fold_by_text({node: "\n".join(each) for node, each in verdicts.faults.items()})
    yield from (f"{nodes}: {visible_text(line)}" for nodes, text in faults.items() for line in text.split("\n"))
    yield f"{len(verdicts.by_node) - len(verdicts.faults)} of {len(verdicts.by_node)} nodes passed, as {user}."


def _declared(inventory: Inventory, families: list[AnyFamily], host: str) -> Declared:
    software, mounts = software_of(inventory, host), needs_of(inventory, families, host).mounts
    return Declared(
        [*mounts, *(["/home"] if mounts_home(inventory, host) else [])],
        software.module_folders is not None,
        software.containers != "none",
        software.mpi,
    )
