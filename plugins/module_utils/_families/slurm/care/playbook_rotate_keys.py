"""The playbook rotate_keys."""

from __future__ import annotations

from ...._core.errors import MusterError
from ...._core.hostlist import fold
from ...._core.records import dataclass
from ...._engine.outcome import Change, Outcome
from ...._engine.running import converging
from ...._engine.running.run import Run
from ...._engine.running.steps import Once, Step
from ..family import FAMILY
from ..keys import KEY_NAMES
from ..timeouts import MESSAGE
from . import common, rotation
from .playbook import ClusterJob, given
from .waiting_jobs import WaitingJobs


@dataclass(frozen=True)
class Rotated:
    names: list[str]


@dataclass(frozen=True)
class BusyNodes:
    """Those that have or take jobs."""

    names: list[str]


class RotateKeys(ClusterJob):
    def describe(self) -> None:
        super().describe()
        text = given(self.run)["rotate"]
        names = text.replace(",", " ").lower().split()
        if not names or set(names) - set(KEY_NAMES):
            raise MusterError(f"rotate is {text!r}. Give munge, jwt, or munge,jwt.")
        self.run.note(Rotated(list(dict.fromkeys(names))))

    def before_probe(self) -> list[Once]:
        return [self.building.look_step()]

    def probe(self, host: str) -> None:
        if self.run.has(FAMILY, host):
            converging.look_again(self.run, FAMILY, host)
            if fault := converging.latest_look(self.run, FAMILY, host).fault:
                raise MusterError(fault)

    def plan(self) -> list[Once]:
        return [Once("Refuse to cut off a node", self._check, self.cluster.primary), self.building.refusing_step()]

    def steps(self) -> list[Step]:
        """Each host is first put in order, so that few can fail while slurmctld is stopped."""
        primary, steps = self.cluster.primary, self.building.preparing_steps()
        if self.run.dry_run:
            return [*steps, Once("Say which keys would be replaced", self._preview)]
        steps.append(Once("See that no node has been lost meanwhile", self._check, primary))
        waiting = WaitingJobs(self)
        stopping = [*waiting.steps([MESSAGE]), *self.stopping_steps(self.controllers)]
        replacing = [Once("Make the new keys", self._replace, primary), *self.building.preparing_steps()]
        # slurmctld is stopped for all of munge's change, so that no silent node counts as down. For JWT it restarts.
        steps += [*stopping, *replacing] if self._rotates_munge() else [*replacing, *stopping]
        return [
            *steps,
            Once("Go on only if every node has them", self._confirm),
            Once("Start the primary controller", self._start, primary, waits_for="slurmctld to answer"),
            waiting.copies_step([]),
            # These put the timeout back.
            *self.building.running_steps(),
        ]

    def busy_nodes(self) -> list[str] | None:
        return self.run.recall(BusyNodes).names if self._rotates_munge() else None

    def _rotates_munge(self) -> bool:
        return "munge" in self.run.recall(Rotated).names

    def _start(self, run: Run) -> None:
        run.record(self.cluster.primary, self.on_primary().call(common.start, ["slurmctld"], True, self.asked.job))

    def _need_heads(self) -> None:
        advice = "No key is changed. Run rotate_keys with every controller and the database host."
        self.need([*self.controllers, self.cluster.database], advice)

    def _check(self, run: Run) -> None:
        self._need_heads()
        names, nodes = run.recall(Rotated).names, self.nodes_of(self.hosts)
        run.note(BusyNodes(self.on_primary().call(rotation.check, names, nodes, given(run)["force"])))
        WaitingJobs(self).check([MESSAGE])

    def _preview(self, run: Run) -> None:
        changes = [Change("replace", f"the {name} key") for name in run.recall(Rotated).names]
        run.record(self.cluster.primary, Outcome(changes))

    def _replace(self, run: Run) -> None:
        self._need_heads()
        primary, names = self.cluster.primary, run.recall(Rotated).names
        supplied = {name: key for name, key in self.building.supplied_keys().items() if name in names}
        run.record(primary, run.on(primary, supplied).call(rotation.replace_keys, self.cluster.location, names))
        self.building.look()
        converging.forget_looks(run, FAMILY)

    def _confirm(self, run: Run) -> None:
        if lost := set(run.recall(BusyNodes).names) - set(self.nodes_of(self.hosts)):
            raise MusterError(
                f"{fold(lost)} did not get the new munge key, so slurmctld stays stopped, and ends no job there. "
                "Repair the host, and run rotate_keys or site.yml to finish."
            )
