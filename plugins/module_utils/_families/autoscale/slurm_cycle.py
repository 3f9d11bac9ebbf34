"""One cycle on Slurm. It goes by the nodes' states alone, so Slurm's hooks have only to wake it."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Sequence
from dataclasses import field, replace

from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._drivers.cyclecloud.client import NodeSet
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.installation import release_of
from ..._drivers.slurm.replies import Job
from ..._host.names import short
from ..slurm.cloud_nodes import HOOKS
from .buckets import Buckets
from .cycle import AUTOSCALED, Scaler, of_kind
from .memory import Memory
from .plan import OUR_DRAIN, Action, Plan
from .slurm_plan import SlurmPlanner


@dataclass
class SlurmScaler(Scaler):
    slurm: Slurm
    hostname: Callable[[], str] = socket.gethostname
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
        now = self.clock.now()
        buckets = Buckets(cluster, vms, self.settings, "slurm", self.memory.paused(now))
        planner = SlurmPlanner(buckets, self.settings, self.memory, now)
        plan = planner.plan(statuses, self.jobs, vms, self._without_requeue)
        self.warnings = [*self.cloud.warnings, *plan.warnings]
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

    def who_scales_instead(self) -> str:
        """Every controller has the timer. Slurm's is the first that answers, and so is ours."""
        if "SlurmctldHost[1]" not in self.slurm.config():
            return ""
        controllers = self.slurm.controllers()
        active, here = next((short(each.host) for each in controllers if each.up), ""), short(self.hostname())
        return active if active != here and here in (short(each.host) for each in controllers) else ""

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
            self._create(of_kind(actions, "create"))
        drains = of_kind(actions, "drain")
        for why in dict.fromkeys(each.reason for each in drains):
            with self.step():
                slurm.drain([each.name for each in drains if each.reason == why], _as_reason(why))
        going_down = {name: why for name, why in failed.items() if name not in self._without_requeue}
        for why in dict.fromkeys(going_down.values()):
            names = [name for name in going_down if going_down[name] == why]
            with self.step():
                slurm.mark_down(names, _as_reason(why))
                slurm.power_down(names)
                for name in names:
                    self.pause(name, why)
        with self.step():
            slurm.power_down([each.name for each in of_kind(actions, "power_down")])
            slurm.resume([each.name for each in of_kind(actions, "resume")])
        with self.step():
            slurm.delete_nodes([each.name for each in of_kind(actions, "remove")])
        with self.step():
            self._mirror_keep_alive(actions)

    def _create(self, actions: Sequence[Action]) -> None:
        """Creates VMs. A size that CycleCloud refuses is paused, so the next cycle takes another or fails the node."""
        sets = [
            NodeSet(each.offer.nodearray, 1, each.name, each.offer.machine_type, each.offer.placement_group, AUTOSCALED)
            for each in actions
            if each.offer
        ]
        made, messages = self.cloud.create(sets) if sets else ([], [])
        if len(made) < len(sets):
            # At a takeover, the other controller may just have made the rest.
            made += [vm for vm in self.cloud.nodes() if vm.heading == "Started"]
        names = {vm.name.lower() for vm in made}
        for each, message in zip(sets, messages):
            if str(each.name).lower() not in names:
                why = f"CycleCloud did not create {each.name} ({message or 'no reason given'})"
                self.faults.append(f"{why}.")
                self.pause(f"{each.nodearray}/{each.machine_type}", why)

    def _mirror_keep_alive(self, actions: Sequence[Action]) -> None:
        """Keeps the nodes whose VM has KeepAlive in SuspendExcNodes. Only a node that we added is taken out again."""
        added, dropped = ({each.name for each in of_kind(actions, kind)} for kind in ("keep", "let_go"))
        self.slurm.exclude_from_suspend(added, dropped & self._excluded())
        self.memory.kept_alive = sorted({*self.memory.kept_alive, *added} - dropped)

    def _excluded(self) -> set[str]:
        return set(expand(re.sub(r":[0-9]+", "", self._config.get("SuspendExcNodes", ""))))


def _as_reason(why: str) -> str:
    return OUR_DRAIN + " ".join(why.split())[:200]
