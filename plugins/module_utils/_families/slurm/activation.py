"""Makes slurmctld run a configuration, shows that the cluster works on it, and goes back if it does not."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field, replace
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.files import make_log_file
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.installation import REEXEC_RELEASE
from ..._drivers.slurm.trial_job import PROOF
from ..._engine.lifecycle import JOIN_REASON
from .changes import Action, Configuration, gains_accounting, gains_tracked_resources
from .cluster_id import ClusterId
from .head import Head, copy_state, discard_copied_state
from .partitions import keep_closed, with_states
from .proof import Faults, Proof, nodes_before
from .record import HOME
from .timeline import RolledBackError
from .unfinished import NodesBefore, Switch, Unfinished

# Of a key that is given twice, the last counts.
_NO_DECAY = "PriorityDecayHalfLife=0\nPriorityUsageResetPeriod=NONE\n"
_IS_BACK = "The last good configuration was put back and is live. Correct the setting and run again."


@dataclass
class Activation:
    head: Head
    release: tuple[int, int]
    timeout: float
    runs_job: bool = True
    # After a switch: what was shown to work, and what fails with the old configuration too.
    proof: str = ""
    warnings: list[str] = field(default_factory=list)

    def switch(
        self, before: Configuration | None, after: Configuration, action: Action, home: Path, closed: Mapping[str, str]
    ) -> None:
        """Puts `after` in place, loads it and proves it.

        `before` is what to go back to: None on a first build. `closed` are the states of such partitions.
        """
        ours = dict(before.files if before else {})
        on_disk = self.head.files_on_disk({**ours, **after.files})
        foreign = {name: text for name, text in on_disk.items() if name not in ours}
        cluster_id = ClusterId.read(home.parent, after.conf.get("SlurmUser")).number
        switch = Switch(ours, dict(after.files), action, str(home), cluster_id, foreign, self._look(before, after))
        self.head.keep_copies(foreign)
        if before:
            Unfinished.amend(home, switch=switch)
        self._put_in_place(switch, closed)
        if before:
            self.prove(switch, closed)

    def prove(self, switch: Switch, closed: Mapping[str, str], before_going_back: Callable[[], object] = bool) -> None:
        """For a configuration that slurmctld has loaded. It stays unless it has a fault that the old one has not."""
        proof = self._proof_of(switch)
        try:
            proof.await_a_slurmd()
            faults = proof.faults(switch.action, self.runs_job)
        except (MusterError, OSError) as fault:
            before_going_back()
            raise self._rolled_back(switch, closed, fault) from None
        self.proof = proof.said
        if faults:
            before_going_back()
            self._judge(switch, faults, closed)
        Unfinished.amend(self.head.link, switch=None)

    def undo(self, switch: Switch, closed: Mapping[str, str]) -> str:
        """Goes back from any point of a switch, and lifts the drains that it caused. Gives the fault, if any."""
        fault = self._go_back(switch, closed)
        Unfinished.amend(self.head.link, switch=None)
        return fault

    def _look(self, before: Configuration | None, after: Configuration) -> NodesBefore:
        if not (before and self.head.systemd.unit("slurmctld").active):
            return NodesBefore()
        with self.head.client_on(before.files) as slurm:
            return nodes_before(slurm, before, after)

    def _proof_of(self, switch: Switch) -> Proof:
        before, after = map(self.head.configuration, (switch.before, switch.after))
        return Proof(self.head, self.release, before, after, switch.nodes)

    def _await_next_second(self, switch: Switch) -> None:
        """slurmd's start times are whole seconds, and a new one must differ."""
        if switch.nodes.sample and self.release >= REEXEC_RELEASE:
            self.head.clock.sleep(1)

    def _put_in_place(self, switch: Switch, closed: Mapping[str, str]) -> None:
        head, old_state = self.head, Path(switch.home).parent
        before, after = map(head.configuration, (switch.before, switch.after))
        new_state, owner = Path(after.conf.get("StateSaveLocation")), after.conf.get("SlurmUser")
        self._await_next_second(switch)
        try:
            if switch.action > Action.RECONFIGURE:
                # Stopped first, so that no reconfigure from elsewhere meets a file that needs a restart.
                head.systemd.stop("slurmctld")
            if old_state.resolve() != new_state.resolve():
                copy_state(head, old_state, new_state, owner)
                head.point_at(new_state / HOME)
            if switch.before and gains_accounting(before, after):
                ClusterId.read(new_state, owner).forget()
            head.write_files(after.files, replacing={**switch.foreign, **switch.before})
            if switch.before and gains_tracked_resources(before, after):
                self._register_resources(closed)
            self.load(after.conf, switch.action, closed)
        except (MusterError, OSError) as fault:
            raise self._rolled_back(switch, closed, fault) from None

    def _judge(self, switch: Switch, faults: Faults, closed: Mapping[str, str]) -> None:
        """Goes back, and makes the change again if the old configuration has the same faults."""
        proof, shared = self._proof_of(switch), Faults()
        fault = self._go_back(switch, closed)
        if not fault:
            with suppress(MusterError):
                shared = proof.faults_without_change(faults)
                if shared.launches:
                    proof.lift_drains()
        if caused := faults.without(shared):
            Unfinished.amend(self.head.link, switch=None)
            self.proof = ""
            raise RolledBackError(f"On the new configuration, {caused}. {_after_going_back(fault)}")
        started = proof.start_times()
        self._put_in_place(switch, closed)
        with suppress(MusterError):
            proof.await_reload(started)
        self.proof = f"With the new configuration, and with the old one too, {faults}."
        self.warnings.append(f"{self.proof} The change is applied, since it is not the cause. Run doctor.")

    def _rolled_back(self, switch: Switch, closed: Mapping[str, str], fault: Exception) -> RolledBackError:
        if switch.before:
            return RolledBackError(f"{fault} {_after_going_back(self.undo(switch, closed))}")
        self.head.write_files(switch.foreign, replacing=switch.after)
        self.head.systemd.stop("slurmctld")
        return RolledBackError(f"{fault} slurmctld is stopped. Correct the setting and run again.")

    def load(self, conf: SlurmConf, action: Action, closed: Mapping[str, str]) -> None:
        """Has slurmctld load the files on disk. Raises with the daemon's own words unless it ends up running them."""
        systemd, slurm = self.head.systemd, self.head.slurm
        log_file = Path(conf.get("SlurmctldLogFile")) if conf.get("SlurmctldLogFile") else None
        if log_file:
            make_log_file(log_file, conf.get("SlurmUser"))
        # The partition of an earlier proof's job is gone, which slurmctld calls an error.
        complaints = systemd.complaints_from_now("slurmctld", log_file, ignoring=f"partition ({PROOF})")
        try:
            if action > Action.RECONFIGURE:
                with self._closed_in_file(closed):
                    systemd.restart("slurmctld")
                    self._await_slurmctld()
            # After a restart too: only a reconfigure hands the files to the slurmds that are running.
            self._reconfigure()
            self._await_slurmctld()
            if not slurm.runs_this_file():
                raise MusterError("it still runs another slurm.conf")
            keep_closed(slurm, closed)
        except MusterError as fault:
            raise MusterError(f"slurmctld did not take the configuration ({fault}). It said: {complaints()}.") from None

    def _reconfigure(self) -> None:
        """On a large cluster it takes longer than scontrol waits, and goes on."""
        try:
            self.head.slurm.reconfigure()
        except MusterError as fault:
            if "timed out" not in str(fault):
                raise
            for _poll in self.head.clock.polls(self.timeout):
                with suppress(MusterError):
                    if self.head.systemd.unit("slurmctld").failing or self.head.slurm.runs_this_file():
                        return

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

    def _go_back(self, switch: Switch, closed: Mapping[str, str]) -> str:
        head, home, proof = self.head, Path(switch.home), self._proof_of(switch)
        conf, new_state = proof.before.conf, Path(proof.after.conf.get("StateSaveLocation"))
        started = proof.start_times() if proof.watched and head.systemd.unit("slurmctld").active else {}
        head.write_files({**switch.foreign, **switch.before}, replacing=switch.after)
        if home.parent.resolve() != new_state.resolve():
            head.systemd.stop("slurmctld")
            head.point_at(home)
            discard_copied_state(new_state)
        if started:
            self._await_next_second(switch)
        fault = self._load_again(conf, switch.action, closed)
        # A slurmctld that carries on after a failed reconfigure asks slurmdbd for its id again. If that fails, it
        # saves a made-up one, with which it cannot start. It does so after its reply, so we look only now.
        if replace(ClusterId.read(home.parent, conf.get("SlurmUser")), number=switch.cluster_id).put_back():
            fault = self._load_again(conf, switch.action, closed)
        if not fault:
            # The queue stays paused until no slurmd runs the bad configuration.
            with suppress(MusterError):
                proof.await_reload(started)
                proof.lift_drains()
        return fault

    def _load_again(self, conf: SlurmConf, action: Action, closed: Mapping[str, str]) -> str:
        """Loads the last good configuration, and gives the fault, if any."""
        alive = self.head.systemd.unit("slurmctld").active and self.head.slurm.primary_answers()
        try:
            self.load(conf, action if alive else Action.RESTART_CONTROLLER, closed)
        except MusterError as fault:
            return str(fault)
        return ""


def _after_going_back(fault: str) -> str:
    return f"The last good configuration was put back, and fails too: {fault}" if fault else _IS_BACK


@contextmanager
def nodes_held(head: Head, slurm: Slurm, names: Collection[str], until_joined: bool) -> Iterator[None]:
    """Keeps new jobs off nodes whose hardware is being redefined.

    With `until_joined` the hold stays for slurm_node to lift: until its restart, slurmd reports the old hardware,
    and slurmctld would drain the node in its own name.
    """
    free = [node.name for node in slurm.nodes() if node.name in names and node.takes_jobs] if names else []
    Unfinished.amend(head.link, held=free)
    slurm.drain(free, JOIN_REASON)
    try:
        yield
    except (MusterError, OSError):
        with suppress(MusterError):
            slurm.resume(free)
        Unfinished.amend(head.link, held=[])
        raise
    if not until_joined:
        # A node that slurmctld finds invalid refuses this, and keeps the hold.
        with suppress(MusterError):
            head.slurm.resume(free)
    Unfinished.amend(head.link, held=[])
