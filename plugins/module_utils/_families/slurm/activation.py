"""Makes slurmctld run a configuration, shows that it does, and goes back if it does not."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import make_log_file
from ..._core.hostlist import fold
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.installation import REEXEC_RELEASE
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.lifecycle import JOIN_REASON
from ..._host.network import connection_fault
from .changes import CUTS_OFF_SLURMD, Action, Configuration, changed_keys, gains_accounting, gains_tracked_resources
from .cluster_id import ClusterId
from .head import Head, copy_state, discard_copied_state
from .partitions import with_states
from .record import HOME

_SAMPLE_SIZE = 8
# Of a key that is given twice, the last counts.
_NO_DECAY = "PriorityDecayHalfLife=0\nPriorityUsageResetPeriod=NONE\n"
_SLURMD_SECONDS = 30
# How long a slurmd that cannot take its new configuration needs to exit, before 23.11.
_OLD_SLURMD_SECONDS = 2


@dataclass(frozen=True)
class Activation:
    head: Head
    release: tuple[int, int]
    timeout: float

    def switch(
        self, before: Configuration | None, after: Configuration, action: Action, home: Path, closed: Mapping[str, str]
    ) -> None:
        """Puts `after` in place and loads it.

        `before` is what to go back to: None on a first build. `closed` are the states of such partitions.
        """
        head = self.head
        on_disk = head.files_on_disk({**(before.files if before else {}), **after.files})
        old_state, new_state = home.parent, Path(after.conf.get("StateSaveLocation"))
        moving = old_state.resolve() != new_state.resolve()
        sample = self._sample_of_slurmds(before, after)
        foreign_files = {name: text for name, text in on_disk.items() if not before or name not in before.files}
        cluster_id = ClusterId.read(old_state, after.conf.get("SlurmUser"))
        head.keep_copies(foreign_files)
        try:
            if action > Action.RECONFIGURE:
                # Stopped first, so that no reconfigure from elsewhere meets a file that needs a restart.
                head.systemd.stop("slurmctld")
            if moving:
                copy_state(head, old_state, new_state, after.conf.get("SlurmUser"))
                head.point_at(new_state / HOME)
            if before and gains_accounting(before, after):
                ClusterId.read(new_state, after.conf.get("SlurmUser")).forget()
            head.write_files(after.files, replacing=on_disk)
            if before and gains_tracked_resources(before, after):
                self._register_resources(closed)
            self.load(after.conf, action, closed)
            self._check_slurmds(sample, after.conf)
        except (MusterError, OSError) as fault:
            head.write_files({**foreign_files, **(before.files if before else {})}, replacing=after.files)
            if moving or not before:
                head.systemd.stop("slurmctld")
            if moving:
                head.point_at(home)
                discard_copied_state(new_state)
            raise MusterError(f"{fault} {self._go_back(before, action, cluster_id, closed)}") from None

    def load(self, conf: SlurmConf, action: Action, closed: Mapping[str, str]) -> None:
        """Has slurmctld load the files on disk. Raises with the daemon's own words unless it ends up running them."""
        systemd, slurm = self.head.systemd, self.head.slurm
        log_file = Path(conf.get("SlurmctldLogFile")) if conf.get("SlurmctldLogFile") else None
        if log_file:
            make_log_file(log_file, conf.get("SlurmUser"))
        complaints = systemd.complaints_from_now("slurmctld", log_file)
        try:
            if action > Action.RECONFIGURE:
                with self._closed_in_file(closed):
                    systemd.restart("slurmctld")
                    self._await_slurmctld()
            # After a restart too: only a reconfigure hands the files to the slurmds that are running.
            slurm.reconfigure()
            self._await_slurmctld()
            if not slurm.runs_this_file():
                raise MusterError("it still runs another slurm.conf")
        except MusterError as fault:
            raise MusterError(f"slurmctld did not take the configuration ({fault}). It said: {complaints()}.") from None

    def _register_resources(self, closed: Mapping[str, str]) -> None:
        """Starts slurmctld once, so that it adds the new TRES to the database.

        That process has too little room for the usage of deleted associations, and corrupts its memory when it decays
        that usage. So it runs with no decay, and only until it answers. A fault is left to the start that follows,
        which has the daemon's words.
        """
        with self._closed_in_file(closed, _NO_DECAY), suppress(MusterError):
            self.head.systemd.restart("slurmctld")
            self._await_slurmctld()

    @contextmanager
    def _closed_in_file(self, closed: Mapping[str, str], more: str = "") -> Iterator[None]:
        """Has the closed partitions' states in slurm.conf meanwhile.

        An older slurmctld keeps the partitions' states through a reconfigure, and not through a restart.
        """
        files = self.head.files_on_disk({"slurm.conf": ""})
        self.head.write_files({name: with_states(text, closed) + more for name, text in files.items()}, replacing={})
        try:
            yield
        finally:
            self.head.write_files(files, replacing={})

    def _await_slurmctld(self) -> None:
        if outcome := self.head.systemd.await_ready("slurmctld", self.head.slurm.primary_answers, self.timeout):
            raise MusterError(f"it {outcome}")

    def _go_back(
        self, before: Configuration | None, action: Action, cluster_id: ClusterId, closed: Mapping[str, str]
    ) -> str:
        if not before:
            return "slurmctld is stopped. Correct the setting and run again."
        fault = self._load_again(before.conf, action, closed)
        # A slurmctld that carries on after a failed reconfigure asks slurmdbd for its id again. If that fails, it
        # saves a made-up one, with which it cannot start. It does so after its reply, so we look only now.
        if cluster_id.put_back():
            fault = self._load_again(before.conf, action, closed)
        if fault:
            return f"The last good configuration was put back, and fails too: {fault}"
        return "The last good configuration was put back and is live. Correct the setting and run again."

    def _load_again(self, conf: SlurmConf, action: Action, closed: Mapping[str, str]) -> str:
        """Loads the last good configuration, and gives the fault, if any."""
        alive = self.head.systemd.unit("slurmctld").active and self.head.slurm.primary_answers()
        try:
            self.load(conf, action if alive else Action.RESTART_CONTROLLER, closed)
        except MusterError as fault:
            return str(fault)
        return ""

    def _sample_of_slurmds(self, before: Configuration | None, after: Configuration) -> list[NodeStatus]:
        """A few slurmds that are up now, and that should outlive the change."""
        if (
            not before
            or changed_keys(before, after) & CUTS_OFF_SLURMD
            or not self.head.systemd.unit("slurmctld").active
        ):
            return []
        with self.head.client_on(before.files) as slurm:
            staying = [node for node in slurm.nodes() if node.responding and node.name in after.conf.nodes]
        sample = [node for node in staying[:_SAMPLE_SIZE] if slurmd_listens(node, before.conf)]
        if sample and self.release >= REEXEC_RELEASE:
            # Start times are whole seconds, and a new one must differ.
            self.head.clock.sleep(1)
        return sample

    def _check_slurmds(self, sample: Sequence[NodeStatus], conf: SlurmConf) -> None:
        """Raises unless one of the sampled slurmds survives.

        Nodes that stay silent for SlurmdTimeout lose their jobs, so a file that kills slurmd must not stay.
        """
        if not sample:
            return
        started = {node.name: node.slurmd_started for node in sample}
        if self.release < REEXEC_RELEASE:
            self.head.clock.sleep(_OLD_SLURMD_SECONDS)
        for _poll in self.head.clock.polls(_SLURMD_SECONDS, longest_pause=1):
            if self.release < REEXEC_RELEASE:
                survived = any(slurmd_listens(node, conf) for node in sample)
            else:
                now = (node for node in self.head.slurm.nodes() if node.name in started)
                survived = any(node.slurmd_started not in (None, started[node.name]) for node in now)
            if survived:
                return
        raise MusterError(
            f"slurmd did not come up on the new configuration within {_SLURMD_SECONDS} s on any of {fold(started)}. "
            "Its log there has the reason."
        )


def slurmd_listens(node: NodeStatus, conf: SlurmConf) -> bool:
    port = conf.slurmd_port(node.name)
    return port.isdecimal() and not connection_fault(node.address, int(port), timeout=2)


@contextmanager
def nodes_held(head: Head, slurm: Slurm, names: Collection[str], until_joined: bool) -> Iterator[None]:
    """Keeps new jobs off nodes whose hardware is being redefined.

    With `until_joined` the hold stays for slurm_node to lift: until its restart, slurmd reports the old hardware,
    and slurmctld would drain the node in its own name.
    """
    free = [node.name for node in slurm.nodes() if node.name in names and node.takes_jobs] if names else []
    slurm.drain(free, JOIN_REASON)
    try:
        yield
    except (MusterError, OSError):
        with suppress(MusterError):
            slurm.resume(free)
        raise
    if not until_joined:
        # A node that slurmctld finds invalid refuses this, and keeps the hold.
        with suppress(MusterError):
            head.slurm.resume(free)
