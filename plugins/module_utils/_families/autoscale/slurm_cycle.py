"""One cycle on Slurm. It goes by the nodes' states alone, so Slurm's hooks have only to wake it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..._core.hostlist import expand
from ..._drivers.cyclecloud.client import NodeSet
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import release_of
from ..._drivers.slurm.replies import Job
from ..slurm.cloud_nodes import HOOKS
from .buckets import Buckets
from .cycle import AUTOSCALED, Scaler, of_kind
from .memory import Memory
from .plan import OUR_DRAIN, Action, Plan
from .slurm_plan import SlurmPlanner


@dataclass
class SlurmScaler(Scaler):
    slurm: Slurm
    jobs: list[Job] = field(default_factory=list)
    _config: dict[str, str] = field(default_factory=dict)
    _without_requeue: set[str] = field(default_factory=set)

    def look(self) -> Plan:
        self.memory, self._config = Memory.load(self.memory_path), self.slurm.config()
        statuses, self.jobs = self.slurm.nodes(), self.slurm.jobs()
        waking = any("POWERING_UP" in status.flags for status in statuses)
        self._without_requeue = self.slurm.nodes_of_jobs_without_requeue() if waking else set()
        cluster, by_hand = self.cloud.cluster(), set(self.memory.kept_by_hand)
        # A reconfigure resets SuspendExcNodes, so these are mirrored as KeepAlive is.
        vms = [
            replace(vm, keep_alive=True) if vm.ready and vm.name.lower() in by_hand else vm for vm in self.cloud.nodes()
        ]
        self.warnings = self.cloud.warnings
        buckets = Buckets(cluster, vms, self.settings, "slurm", self.memory.paused(self.clock.now()))
        plan = SlurmPlanner(buckets, self.settings, self.memory).plan(statuses, self.jobs, vms, self._without_requeue)
        if release_of(self._config["SLURM_VERSION"]) < (23, 2):
            self.warnings += [
                f"{each.name} has KeepAlive, which this Slurm cannot be told. Add it to SuspendExcNodes in slurm_conf."
                for each in of_kind(plan.actions, "keep")
            ]
            return replace(plan, actions=[each for each in plan.actions if each.kind != "keep"])
        excluded = self._excluded()
        return replace(
            plan, actions=[each for each in plan.actions if each.kind != "keep" or each.name not in excluded]
        )

    def other_autoscalers(self) -> list[str]:
        program = self.slurm.config().get("ResumeProgram", "")
        if program in ("", HOOKS["ResumeProgram"]):
            return self.cron_jobs()
        return [*self.cron_jobs(), f"Slurm's ResumeProgram is {program}"]

    def carry_out(self, actions: Sequence[Action]) -> None:
        slurm, failed = self.slurm, {each.name: each.reason for each in of_kind(actions, "fail")}
        with self.step():
            slurm.set_addresses({each.name: (each.name, each.name) for each in of_kind(actions, "reset")})
            slurm.set_addresses({a.name: (a.vm.private_ip, a.vm.hostname) for a in of_kind(actions, "join") if a.vm})
        with self.step():
            self.power("shutdown", of_kind(actions, "delete"))
        with self.step():
            failed |= self.power("start", of_kind(actions, "start"))
        with self.step():
            failed |= self._create(of_kind(actions, "create"))
        for each in of_kind(actions, "drain"):
            with self.step():
                slurm.drain([each.name], OUR_DRAIN + each.reason)
        going_down = {name: why for name, why in failed.items() if name not in self._without_requeue}
        for why in dict.fromkeys(going_down.values()):
            names = [name for name in going_down if going_down[name] == why]
            with self.step():
                slurm.mark_down(names, OUR_DRAIN + " ".join(why.split())[:200])
                slurm.power_down(names)
                for name in names:
                    self.pause(name, why)
        with self.step():
            slurm.power_down([each.name for each in of_kind(actions, "power_down")])
            slurm.resume([each.name for each in of_kind(actions, "resume")])
        with self.step():
            self._mirror_keep_alive(actions)

    def _create(self, actions: Sequence[Action]) -> dict[str, str]:
        """Creates VMs, and gives the reason for each that was not made.

        A request with no answer fails no node: the next cycle looks again.
        """
        sets = [
            NodeSet(each.offer.nodearray, 1, each.name, each.offer.machine_type, each.offer.placement_group, AUTOSCALED)
            for each in actions
            if each.offer
        ]
        made, messages = self.cloud.create(sets) if sets else ([], [])
        names = {vm.name.lower() for vm in made}
        refused = {
            str(each.name): why or "no reason given" for each, why in zip(sets, messages) if each.name not in names
        }
        self.faults += [f"CycleCloud did not create {name}: {why}." for name, why in refused.items()]
        return {name: f"CycleCloud refused: {why}" for name, why in refused.items()}

    def _mirror_keep_alive(self, actions: Sequence[Action]) -> None:
        """Keeps the nodes whose VM has KeepAlive in SuspendExcNodes. Only a node that we added is taken out again."""
        added, dropped = ({each.name for each in of_kind(actions, kind)} for kind in ("keep", "let_go"))
        self.slurm.exclude_from_suspend(added, dropped & self._excluded())
        self.memory.kept_alive = sorted({*self.memory.kept_alive, *added} - dropped)

    def _excluded(self) -> set[str]:
        return set(expand(re.sub(r":[0-9]+", "", self._config.get("SuspendExcNodes", ""))))
