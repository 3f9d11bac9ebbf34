"""The commands of `muster scale` that are for Slurm alone."""

from __future__ import annotations

from collections.abc import Sequence

from .._core.errors import MusterError
from .._core.hostlist import fold
from .._drivers.slurm.replies import NodeStatus
from .._families.autoscale import slurm_orders, slurm_views
from .._families.autoscale.slurm_cycle import SlurmScaler
from .scale_commands import Commands


class SlurmCommands(Commands):
    NAMES = (
        *("resume", "wait_for_resume", "suspend", "resume_fail", "return_to_idle", "keep_alive", "restart", "reimage"),
        *("partitions", "topology", "accounting_info"),
    )

    def resume(self) -> None:
        with self._changing():
            self._report("Powering up", slurm_orders.resume(self._slurm, self._nodes()))

    def wait_for_resume(self) -> None:
        timeout = self._boot_timeout(self._settings.nodearrays_named())
        slurm_orders.wait_for_resume(self._slurm, self._names(), timeout)

    def suspend(self) -> None:
        with self._changing():
            self._report("Powering down once empty", slurm_orders.suspend(self._slurm, self._nodes()))

    resume_fail = suspend

    def return_to_idle(self) -> None:
        with self._changing():
            self._report("Idle again", slurm_orders.return_to_idle(self._slurm))

    def keep_alive(self) -> None:
        if self._given.remove and self._given.set:
            raise MusterError("--remove and --set are both given. Give one.")
        how = "remove" if self._given.remove else "set" if self._given.set else "add"
        with self._changing():
            self._report("Kept alive", slurm_orders.keep_alive(self._slurm, self._names(), how))

    def restart(self) -> None:
        self._reboot("restart", self._awake(), [])

    def reimage(self) -> None:
        self._reboot("reimage", self._awake(), [])

    def partitions(self) -> None:
        self._say(self._out, slurm_views.partition_lines(self._slurm))

    def topology(self) -> None:
        if self._given.by_hardware:
            raise MusterError(
                "Muster knows only the scale sets, as a tree (--use_vmss). For SHARP's switches or NVLink's blocks, "
                "write the lines in slurm_topology_conf."
            )
        lines = slurm_views.topology_lines(self._slurm, self._given.partition)
        if self._given.output:
            self._given.output.write_text("".join(f"{line}\n" for line in lines))
        else:
            self._say(self._out, lines)

    def accounting_info(self) -> None:
        self._print(slurm_views.accounting_records(self._slurm, self._given.node_name))

    @property
    def _slurm(self) -> SlurmScaler:
        if not isinstance(self._scaler, SlurmScaler):
            raise MusterError(f"{self._given.command} is for Slurm alone. `muster scale --help` lists the others.")
        return self._scaler

    def _nodes(self) -> list[NodeStatus]:
        return slurm_orders.cloud_nodes(self._slurm, self._given.node_list)

    def _names(self) -> list[str]:
        return [node.name for node in self._nodes()]

    def _awake(self) -> list[str]:
        """The named nodes that may have a running VM."""
        nodes = self._nodes()
        awake = [node.name for node in nodes if not {"POWERED_DOWN", "POWERING_DOWN"} & set(node.flags)]
        if not awake:
            raise MusterError(f"{fold(node.name for node in nodes)} is powered down. Nothing was changed.")
        if asleep := {node.name for node in nodes} - set(awake):
            self._say(self._err, [f"warning: {fold(asleep)} is powered down, and is left so."])
        return awake

    def _report(self, what: str, names: Sequence[str]) -> None:
        self._say(self._out, [f"{what}: {fold(names) or 'none'}"])
