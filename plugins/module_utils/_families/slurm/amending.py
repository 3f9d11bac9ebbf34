"""Turns an edit of the record into files, with what the cluster as it runs now makes necessary."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from ..._core.errors import some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.slurm.conffile import SlurmConf
from ..._drivers.slurm.replies import NodeStatus
from ..._engine.lifecycle import UPGRADE_REASON
from . import changes, partitions, timeouts
from .accountless import sparing_accountless_jobs
from .defaults import Abilities
from .head import Head, slurmd_listens
from .more_files import PRIVATE_TMP_RELEASE
from .record import Record
from .render import render
from .request import Edit
from .running import Running


def rendered(edit: Edit, abilities: Abilities) -> Edit:
    record = edit.record
    if record.private_tmp is None:
        record = replace(record, private_tmp=abilities.private_tmp and abilities.release >= PRIVATE_TMP_RELEASE)
    return replace(edit, record=replace(record, files=render(record, abilities)))


def without_nodes(record: Record, names: Collection[str]) -> Record:
    going = set(names)
    nodes = {name: known for name, known in record.nodes.items() if name not in going}
    leaving = {name: record.nodes[name] for name in names if name in record.nodes}
    return replace(record, nodes=nodes, removed={**record.removed, **leaving})


def with_timeouts(head: Head, edit: Edit, raised: Collection[str]) -> Edit:
    files = timeouts.with_raised(edit.record.files, raised, lambda files: head.configuration(files).conf)
    return replace(edit, record=replace(edit.record, files=files))


@dataclass(frozen=True)
class Amending:
    head: Head
    abilities: Abilities
    running: Running

    def amended(self, edit: Edit, drifted: bool, raised: Collection[str]) -> Edit:
        edit = self._sparing_accountless_jobs(self._without_reshaping_busy_nodes(edit))
        return self._keeping_timeouts(self._keeping_closed_partitions(edit, drifted), raised)

    def _without_reshaping_busy_nodes(self, edit: Edit) -> Edit:
        """Leaves out changes to a busy node's hardware.

        That node fails alone, and the rest of the change goes ahead.
        """
        slurm, old = self.running.slurm, self.running.old
        if not (slurm and old):
            return edit
        reshaped = changes.reshaped_nodes(self.running.last_good, self.head.configuration(edit.record.files))
        jobs = slurm.jobs() if reshaped else []
        nodes, failed = dict(edit.record.nodes), dict(edit.failed_nodes)
        for name in reshaped:
            if name in old.nodes and (there := [job.label for job in jobs if name in job.nodes]):
                nodes[name] = old.nodes[name]
                failed[name] = (
                    f"Changing the processors or GRES of {name} would end job {some_of(there)}. "
                    "Its definition is kept. Drain it, and run again when it is empty."
                )
        if failed == edit.failed_nodes:
            return edit
        return rendered(replace(edit, record=replace(edit.record, nodes=nodes), failed_nodes=failed), self.abilities)

    def _sparing_accountless_jobs(self, edit: Edit) -> Edit:
        if not self.running.old:
            return edit
        spared = sparing_accountless_jobs(edit, self.running.slurm, self.running.last_good.conf, self.abilities)
        return spared if spared.record == edit.record else rendered(spared, self.abilities)

    def _keeping_closed_partitions(self, edit: Edit, drifted: bool) -> Edit:
        """Adds KeepPartState to an adopted cluster, but only with a change that would open a closed partition."""
        slurm, last_good = self.running.slurm, self.running.last_good
        if edit.record.defaults or not slurm:
            return edit
        if (drifted or edit.record.files != last_good.files) and partitions.closed(slurm, last_good.conf):
            return rendered(replace(edit, record=replace(edit.record, keeps_partition_states=True)), self.abilities)
        return edit

    def _keeping_timeouts(self, edit: Edit, raised: Collection[str]) -> Edit:
        """SlurmdTimeout stays raised while a node that has jobs may be without its slurmd."""
        slurm, last_good = self.running.slurm, self.running.last_good
        if slurm and timeouts.SLURMD in timeouts.raised_in(last_good.files) - set(raised):
            busy = (node for node in slurm.nodes() if node.allocated_cpus)
            if away := [node.name for node in busy if _may_be_away(node, last_good.conf)]:
                warning = (
                    f"SlurmdTimeout stays raised, or the jobs on {fold(away)} would end while slurmd is away there. "
                    "Run upgrade again."
                )
                edit, raised = replace(edit, warnings=[*edit.warnings, warning]), [*raised, timeouts.SLURMD]
        return with_timeouts(self.head, edit, raised) if raised else edit


def _may_be_away(node: NodeStatus, conf: SlurmConf) -> bool:
    """slurmctld's word is not enough, since it pings seldom while SlurmdTimeout is high."""
    is_in_doubt = not (node.takes_jobs and node.responding)
    return node.reason == UPGRADE_REASON or (is_in_doubt and not slurmd_listens(node, conf))
