"""The order in which a change that has passed its plan is put into effect."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from contextlib import ExitStack
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from . import changes, judging, partitions
from .activation import Activation, nodes_held
from .changes import Action, Configuration
from .harm import Hazard, Queue, check_harmless
from .head import Head
from .recovery import watched
from .running import Running
from .unfinished import Unfinished


@dataclass(frozen=True)
class Applying:
    head: Head
    home: Path
    running: Running
    activation: Activation
    allow_stranding: bool
    cleanup: ExitStack

    def apply(self, after: Configuration, action: Action, on_disk: Mapping[str, str], qos: Collection[str]) -> None:
        self._await_database(after)
        if named := [name for name in qos if name in after.conf.partition_qos]:
            with self.head.client_on(after.files) as slurm:
                slurm.change_accounting([f"add qos {name}" for name in named])
        if not self.running.before:
            Unfinished(building=True).write(self.home)
            self.activation.switch(None, after, action, self.home, {})
            return
        self._switch(self.running.before, after, action, on_disk)

    def _switch(self, before: Configuration, after: Configuration, action: Action, on_disk: Mapping[str, str]) -> None:
        found, slurm = judging.known_hazards(before, after), self.running.slurm
        if not slurm and found:
            slurm = self._start_last_good(before, after, found, on_disk)
        if not slurm:
            self.activation.switch(before, after, action, self.home, {})
            partitions.reopen(self.head.slurm, self.head.link)
            partitions.follow_declared_states(self.head.slurm, before.conf, after.conf)
            return
        reshaped = set(changes.reshaped_nodes(before, after))
        held = nodes_held(self.head, slurm, reshaped, until_joined=action is Action.RESTART_ALL)
        # No new job may slip in between the last look and the change.
        shut = {name for hazard in found for name in hazard.partitions}
        closing = partitions.shut_meanwhile(self.head, slurm, shut, before.conf, after.conf)
        with watched(self.activation), held, closing as closed:
            check_harmless(found, Queue(slurm), allow_stranding=self.allow_stranding)
            self.activation.switch(before, after, action, self.home, closed)

    def _start_last_good(
        self, before: Configuration, after: Configuration, found: list[Hazard], on_disk: Mapping[str, str]
    ) -> Slurm | None:
        """A running slurmctld knows best which jobs there are. If it does not start, the change may be its repair."""
        self.head.write_files(before.files, replacing=on_disk)
        try:
            self.activation.load(before.conf, Action.RESTART_CONTROLLER, {})
        except MusterError as fault:
            from .rehearsal.stopped import check_saved_queue

            self.head.systemd.stop("slurmctld")
            try:
                check_saved_queue(self.head, found, after, self.home.parent, self.allow_stranding)
            except MusterError as refusal:
                raise MusterError(f"On the last good files, {fault} {refusal}") from None
            return None
        slurm = self.cleanup.enter_context(self.head.client_on(before.files))
        partitions.reopen(slurm, self.home)
        return slurm

    def _await_database(self, after: Configuration) -> None:
        """Waits for a new slurmdbd to answer.

        slurmctld exits if it starts with no answer from slurmdbd and nothing cached from an earlier one.
        """
        before = self.running.before
        keys = ("AccountingStorageType", "AccountingStorageHost", "AccountingStoragePort", "AccountingStorageTRES")
        same = before and all(before.conf.get(key) == after.conf.get(key) for key in keys)
        if same or not after.conf.get("AccountingStorageType").endswith("slurmdbd"):
            return
        with self.head.client_on(after.files) as slurm:
            for _poll in self.head.clock.polls(self.activation.timeout):
                if not (fault := slurm.database_fault()):
                    self._check_database_knows_cluster(slurm, after)
                    return
        raise MusterError(
            f"slurmdbd at {after.conf.get('AccountingStorageHost')} gave no answer within {self.activation.timeout:g} "
            f"s: {fault}. The configuration is unchanged. Check slurmdbd there, and that this host reaches its port."
        )

    def _check_database_knows_cluster(self, slurm: Slurm, after: Configuration) -> None:
        before = self.running.before
        had_one = before and before.conf.get("AccountingStorageType").endswith("slurmdbd")
        if had_one and [after.conf.get("ClusterName").lower()] not in slurm.accounting_rows("cluster", ["Cluster"]):
            raise MusterError(
                f"Refused: slurmdbd at {after.conf.get('AccountingStorageHost')} does not know this cluster, whose "
                "accounts and history would stay behind. The configuration is unchanged. Load a dump of the old "
                "database there, or keep the old host in slurm_database."
            )
