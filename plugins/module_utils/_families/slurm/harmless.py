"""The few changes that are known to harm no job, and so may be made where nothing can be rehearsed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

from ..._core.hostlist import expand, fold
from ..._drivers.slurm import limits
from . import job_scripts
from .changes import Configuration, changed_keys, reshaped_nodes
from .harm import number

_ANY_VALUE = (
    *("slurmctlddebug", "slurmddebug", "slurmctldsyslogdebug", "slurmdsyslogdebug", "debugflags", "logtimeformat"),
    # A shadow has no accounts, so our own checks judge this one in any case.
    "accountingstorageenforce",
    # A shadow runs no script, so only the proof judges these.
    *job_scripts.VARIABLES,
)
# The order of the queue changes, and every job keeps its right to start.
_WEIGHT = "priorityweight"
# Lists that a new node's GPUs add to.
_MAY_GROW = ("grestypes", "accountingstoragetres")
_MAY_RISE = {"maxjobcount": 10000, "maxarraysize": 1001, "maxnodecount": 0}


def not_known_harmless(before: Configuration, after: Configuration, has_queued_jobs: bool) -> list[str]:
    """Names the parts of the change that are not on the list."""
    old, new = before.conf, after.conf
    doubts = [key for key in sorted(changed_keys(before, after)) if not _is_harmless(key, before, after)]
    if changed := [name for name in old.nodes if new.nodes.get(name, old.nodes[name]) != old.nodes[name]]:
        doubts.append(f"the settings of {fold(changed)}")
    if has_queued_jobs and (gone := old.nodes.keys() - new.nodes.keys()):
        doubts.append(f"removing {fold(gone)}")
    for name in old.partitions:
        if name not in new.partitions:
            doubts.append(f"dropping partition {name}")
        else:
            doubts += [f"{key} of partition {name}" for key in _partition_doubts(name, before, after)]
    return doubts


def _is_harmless(key: str, before: Configuration, after: Configuration) -> bool:
    old, new = before.conf.get(key), after.conf.get(key)
    if key in _MAY_GROW:
        return set(old.split(",")) - {""} <= set(new.split(","))
    if key in _MAY_RISE:
        return number(new, _MAY_RISE[key]) >= number(old, _MAY_RISE[key])
    if key == "gres.conf":
        return not reshaped_nodes(before, after) and _shared_lines(before) == _shared_lines(after)
    if key == "nodename":
        # These lines are compared node by node.
        return True
    return key in _ANY_VALUE or key.startswith(_WEIGHT)


def _shared_lines(each: Configuration) -> list[str]:
    lines = each.files.get("gres.conf", "").splitlines()
    return [line for line in lines if line and not line.lower().startswith(("#", "nodename="))]


def _partition_doubts(name: str, before: Configuration, after: Configuration) -> Iterator[str]:
    old, new = before.conf.partitions[name], after.conf.partitions[name]
    had, has = _members(old, before), _members(new, after)
    for key in sorted(key for key in {*old, *new} if old.get(key) != new.get(key)):
        if key == "nodes":
            is_harmless = had - has <= before.conf.nodes.keys() - after.conf.nodes.keys()
        elif key == "maxtime":
            is_harmless = _minutes(new) >= _minutes(old)
        else:
            # Muster's own default follows the partition's poorest node.
            is_harmless = key == "defmempercpu" and had != has
        if not is_harmless:
            yield key


def _members(partition: Mapping[str, str], each: Configuration) -> set[str]:
    nodes = partition.get("nodes", "")
    return set(each.conf.nodes if nodes.upper() == "ALL" else expand(nodes))


def _minutes(partition: Mapping[str, str]) -> float:
    """Text that is no time counts as no limit, since Slurm's check of the syntax has refused any other."""
    minutes = limits.minutes_or_none(partition.get("maxtime", ""))
    return math.inf if minutes is None else minutes
