"""Where order has a meaning to Slurm, and where it has none. AWX sorts mappings and hosts, and a shell does not.

Variables are read with sorted keys. A built cluster keeps the order that it has, so that nothing restarts over it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ..._core.errors import MusterError
from ..._engine.inventory import ORDER_IS_LOST, FamilyVariables, is_sorted
from .record import NodeDefinition, PartitionDefinition, Record, StoredSettings
from .render import partitions_of
from .settings import Settings

# Lists that Slurm goes through in turn, or pairs with another.
_IN_TURN = re.compile(r".*(plugins?|host|hostname|addr)|authalttypes|gres|port", re.IGNORECASE)
_OF_LINES = ("nodename", "nodeset", "downnodes")
_YES = ("yes", "true", "up", "1")
Partitions = dict[str, PartitionDefinition]


def entries_in_turn(key: str, written: Any, host: FamilyVariables, where: str) -> list[dict[str, Any]] | None:
    """The setting as a list, if it is written as a mapping whose order matters."""
    if not isinstance(written, Mapping) or len(written) < 2:
        return None
    # NodeName=DEFAULT holds for the lines after it.
    has_default = key.lower() == "nodename" and "DEFAULT" in (str(name).upper() for name in written)
    if not (has_default or _IN_TURN.fullmatch(key)):
        return None
    if host.variables.may_have_sorted(written):
        raise MusterError(
            f"{where} is a mapping whose order matters, and {ORDER_IS_LOST}. Give slurm_conf a list under {key}."
        )
    return [
        {name: dict(sorted(each.items(), key=str)) if isinstance(each, dict) else each}
        for name, each in written.items()
    ]


def check_controllers(built: Record, listed: Sequence[str]) -> None:
    """For an inventory that has lost its order. It passes only where no choice is left to that order."""
    known = [each.name for each in built.controllers]
    keeps_primary = listed[:1] == known[:1]
    if keeps_primary and (len(listed) <= 2 or listed == [name for name in known if name in listed]):
        return
    names = ", ".join(dict.fromkeys([*(name for name in known if name in listed), *listed]))
    which = "as the cluster was built" if known else "with the primary first"
    raise MusterError(
        f"Refused: the order of slurm_controller says which is the primary and which backup takes over, and "
        f"{ORDER_IS_LOST}. Set slurm_controller_order: [{names}], {which}."
    )


def check_default(wanted: Partitions, defaults: bool, built: Record) -> None:
    """For an inventory that has lost its order."""
    rivals = _rivals(wanted, defaults)
    if len(rivals) > 1 and _built_default(built) not in rivals:
        raise MusterError(
            f"Refused: the order of slurm_partitions would choose the default among {', '.join(sorted(rivals))}, and "
            f"{ORDER_IS_LOST}. Set Default: true in exactly one of them."
        )


def arranged(wanted: Partitions, defaults: bool, built: Record) -> tuple[Partitions, str]:
    """The partitions in the order for slurm.conf, and the one that a new cluster would have as its default instead."""
    names = list(dict.fromkeys([*(name for name in built.partitions if name in wanted), *sorted(wanted)]))
    rivals, passed_over = _rivals(wanted, defaults), ""
    if len(rivals) > 1:
        chosen = _built_default(built) if _built_default(built) in rivals else rivals[0]
        passed_over = "" if chosen == rivals[0] else rivals[0]
        if _rivals({name: wanted[name] for name in names}, defaults)[0] != chosen:
            names.remove(chosen)
            names.insert(len(names) if _claims_default(wanted[chosen]) else 0, chosen)
    return {name: wanted[name] for name in names}, passed_over


def _built_default(built: Record) -> str:
    return next(iter(_rivals(partitions_of(built), built.defaults)), "") if built.controllers else ""


def _rivals(partitions: Partitions, defaults: bool) -> list[str]:
    """Those among which order chooses the default, the winner first. Of several that claim it, Slurm takes the last."""
    if any("Default" in Settings(each.conf) for each in partitions.values()) or not defaults:
        return [name for name in reversed(partitions) if _claims_default(partitions[name])]
    return list(partitions)


def _claims_default(partition: PartitionDefinition) -> bool:
    return Settings(partition.conf).get("Default").lower() in _YES


def in_built_order(new: Record, old: Record) -> Record:
    """The new record, with whatever the old one has too in the old one's order."""
    partitions = {
        name: replace(each, conf=_settings(each.conf, old.partitions.get(name, each).conf))
        for name, each in new.partitions.items()
    }
    return replace(
        new,
        conf=_settings(new.conf, old.conf),
        cgroup_conf=_settings(new.cgroup_conf, old.cgroup_conf),
        topology_conf=_lines(new.topology_conf, old.topology_conf),
        partitions=partitions,
        nodes={name: _node(each, old.nodes.get(name, each)) for name, each in new.nodes.items()},
    )


def unless_only_sorted(new: str, old: str | None) -> str:
    """The text for a file with one setting on each line, such as slurmdbd.conf."""
    had, has = _by_key(old or ""), _by_key(new)
    return old if old and _settings(has, had) == had else new


def _by_key(text: str) -> StoredSettings:
    found: dict[str, list[str]] = {}
    for key, _equals, value in (line.partition("=") for line in text.splitlines()):
        found.setdefault(key, []).append(value)
    return dict(found)


def _node(new: NodeDefinition, old: NodeDefinition) -> NodeDefinition:
    if new is old:
        return new
    return replace(new, conf=_settings(new.conf, old.conf), gres_conf=_lines(new.gres_conf, old.gres_conf))


def _lines(new: tuple[StoredSettings, ...], old: tuple[StoredSettings, ...]) -> tuple[StoredSettings, ...]:
    return tuple(old[old.index(line)] if line in old else line for line in new)


def _settings(new: StoredSettings, old: StoredSettings) -> StoredSettings:
    kept = {
        key: values if _is_only_sorted(key, new[key] or [], values or []) else new[key]
        for key, values in old.items()
        if key in new
    }
    return kept | {key: values for key, values in new.items() if key not in kept}


def _is_only_sorted(key: str, new: list[str], old: list[str]) -> bool:
    """Whether the new values are what the old ones become when the mapping that gave them is sorted."""
    if not new or _IN_TURN.fullmatch(key):
        return False
    if key.lower() in _OF_LINES:
        had, has = ([(line.split()[:1], sorted(line.split())) for line in lines] for lines in (old, new))
        has_default = any(line.upper().startswith("DEFAULT ") for line in new)
        return had == has if has_default else sorted(had) == sorted(has)
    before, after = (",".join(values).split(",") for values in (old, new))
    names = [entry.partition("=")[0] for entry in after]
    return len(new) == 1 and sorted(before) == sorted(after) and is_sorted(names) and len(set(names)) == len(names)
