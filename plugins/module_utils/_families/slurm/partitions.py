"""The partitions as slurmctld runs them: their states through a change, and what scontrol has altered since."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.files import digest
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf, format_line, logical_lines, parse_line
from .head import Head
from .unfinished import Unfinished

_LOADED = "partitions.json"
_SHUT, _OPEN = "INACTIVE", "UP"
# The states in which queued jobs start.
_SCHEDULING = (_OPEN, "DRAIN")
# An admin's to set, or sums that follow from the nodes.
_NOT_COMPARED = ("State", "TotalCPUs", "TotalNodes", "TRES")


@dataclass(frozen=True)
class LoadedPartitions:
    declared: str = ""  # a digest of the partitions in slurm.conf
    shown: dict[str, dict[str, str]] = field(default_factory=dict)  # by scontrol, just after they were loaded
    version: str = ""  # of that slurmctld


PARTITIONS_FORMAT = Format(LoadedPartitions)


@dataclass(frozen=True)
class Drift:
    known: bool = False  # whether there is anything to compare with
    edits: list[str] = field(default_factory=list)  # which a reconfigure undoes
    undeclared: list[str] = field(default_factory=list)


def closed(slurm: Slurm, conf: SlurmConf) -> dict[str, str]:
    """The partitions that an admin has closed, with their states."""
    states = {each.name: each.state for each in slurm.partitions()}
    return {name: state for name, state in states.items() if state not in (_OPEN, declared_state(conf, name))}


def with_states(slurm_conf: str, states: Mapping[str, str]) -> str:
    lines = slurm_conf.splitlines(keepends=True)
    for at, line in enumerate(lines):
        if line.startswith("PartitionName=") and not line.rstrip().endswith("\\"):
            pairs = parse_line("".join(logical_lines(line)))
            if state := states.get(pairs[0][1]):
                lines[at] = format_line([*(p for p in pairs if p[0].lower() != "state"), ("State", state)]) + "\n"
    return "".join(lines)


@contextmanager
def shut_meanwhile(
    head: Head, slurm: Slurm, names: Collection[str], before: SlurmConf, after: SlurmConf
) -> Iterator[Mapping[str, str]]:
    """Makes the named partitions INACTIVE meanwhile, and keeps any job from starting in the others.

    Those still take submissions. Gives the states that a restart must keep. Afterwards each partition is as it was,
    or as newly declared.
    """
    states = {each.name: each.state for each in slurm.partitions()}
    by_hand = closed(slurm, before)
    had = {**{name: declared_state(after, name) for name in after.partitions}, **states}
    shut = {name: state for name, state in had.items() if state in _SCHEDULING or (name in names and state != _SHUT)}
    paused = [name for name, state in shut.items() if state == _OPEN and name not in names]
    Unfinished.amend(head.link, partitions=shut, paused=paused)
    ours = Unfinished(partitions=shut, paused=paused).closed
    try:
        for name in sorted(ours.keys() & states.keys(), key=lambda name: name in paused):
            slurm.set_partition_state(name, ours[name])
        yield {**by_hand, **ours}
    except (MusterError, OSError):
        # The first failure is the one to report, and slurmctld may be down.
        with suppress(MusterError, OSError):
            _give_back(slurm, head.link, ours, {**by_hand, **shut})
        raise
    _give_back(head.slurm, head.link, ours, {**by_hand, **shut, **_ordered_states(states, before, after)})


def keep_closed(slurm: Slurm, states: Mapping[str, str]) -> None:
    """After a load, which opens a new partition, and without KeepPartState all."""
    for each in slurm.partitions() if states else ():
        if each.state == _OPEN and each.name in states:
            slurm.set_partition_state(each.name, states[each.name])


def reopen(slurm: Slurm, home: Path) -> None:
    """Opens the partitions that an interrupted run left closed."""
    left = Unfinished.read(home)
    if left.partitions:
        _give_back(slurm, home, left.closed, left.partitions)


def _give_back(slurm: Slurm, home: Path, ours: Mapping[str, str], states: Mapping[str, str]) -> None:
    """A partition that an admin has closed in another way than ours keeps that state."""
    for each in slurm.partitions():
        is_an_admins = each.name in ours and each.state not in (ours[each.name], _OPEN)
        if states.get(each.name, each.state) != each.state and not is_an_admins:
            slurm.set_partition_state(each.name, states[each.name])
    Unfinished.amend(home, partitions={}, paused=[])


def follow_declared_states(slurm: Slurm, before: SlurmConf, after: SlurmConf) -> None:
    _set_states(slurm, _ordered_states({each.name: each.state for each in slurm.partitions()}, before, after))


def remember(slurm: Slurm, conf: SlurmConf, home: Path) -> None:
    """Stores the partitions as slurmctld has loaded them.

    Comparing with that needs no table of each release's defaults.
    """
    loaded = LoadedPartitions(_digest(conf), slurm.partition_settings(), _version(slurm))
    stored.save(home / _LOADED, PARTITIONS_FORMAT, loaded)


def drift(slurm: Slurm, conf: SlurmConf, home: Path) -> Drift:
    loaded = stored.load(home / _LOADED, PARTITIONS_FORMAT, "Delete it.") or LoadedPartitions()
    live = slurm.partition_settings()
    known = loaded.declared == _digest(conf)
    if known and loaded.version and _compared(loaded.shown) != _compared(live):
        # Another release has other words for the same partition: 26.05 shows Exclusive in the place of ExclusiveUser.
        known = loaded.version == _version(slurm)
    edits = [f"Partition {name} is in slurm.conf, and slurmctld lacks it." for name in conf.partitions.keys() - live]
    for name in (each for each in conf.partitions if each in live):
        was = loaded.shown.get(name, {}) if known else {}
        changes = {key: was[key] for key in was if key not in _NOT_COMPARED and live[name].get(key, "") != was[key]}
        if "Nodes" in changes and _static(slurm, changes["Nodes"]) == _static(slurm, live[name]["Nodes"]):
            del changes["Nodes"]
        if live[name]["State"] == _OPEN and declared_state(conf, name) != _OPEN:
            changes["State"] = declared_state(conf, name)
        edits += [
            f"Partition {name} runs with {key}={live[name].get(key, '')}, and slurm.conf makes that {value}."
            for key, value in changes.items()
        ]
    undeclared = [
        f"Partition {name} was made with scontrol, and the next change drops it. Add it to slurm_partitions."
        for name in live
        if name not in conf.partitions
    ]
    return Drift(known, edits, undeclared)


def _compared(shown: Mapping[str, Mapping[str, str]]) -> set[tuple[str, str, str]]:
    return {(name, key, each[key]) for name, each in shown.items() for key in each if key not in _NOT_COMPARED}


def _version(slurm: Slurm) -> str:
    return slurm.config().get("SLURM_VERSION", "")


def _static(slurm: Slurm, hostlist: str) -> str:
    """The host list without dynamic nodes, which come and go in a partition of all nodes."""
    return fold({node.name for node in slurm.nodes() if not node.dynamic}.intersection(expand(hostlist)))


def _ordered_states(states: Mapping[str, str], before: SlurmConf, after: SlurmConf) -> dict[str, str]:
    """The declared states that must be set with scontrol.

    KeepPartState makes slurmctld pass over the file's states, also one that has just been written there.
    """
    declared = {name: declared_state(after, name) for name in after.partitions}
    return {
        name: state
        for name, state in declared.items()
        if state != declared_state(before, name) or states.get(name) == _OPEN
    }


def _set_states(slurm: Slurm, states: Mapping[str, str]) -> None:
    for each in slurm.partitions():
        if states.get(each.name, each.state) != each.state:
            slurm.set_partition_state(each.name, states[each.name])


def declared_state(conf: SlurmConf, name: str) -> str:
    """The partition's state in slurm.conf. slurmctld takes any word that starts with a state's name."""
    written = conf.partitions.get(name, {}).get("state", "").upper()
    return next((state for state in ("DOWN", "DRAIN", _SHUT) if written.startswith(state)), _OPEN)


def _digest(conf: SlurmConf) -> str:
    return digest(json.dumps([conf.settings, conf.partitions, sorted(conf.nodes)], sort_keys=True).encode())
