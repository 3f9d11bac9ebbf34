"""The nodes that no job could use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from ...._core.hostlist import expand
from ...._drivers.slurm.conffile import SlurmConf, parse_line
from ...._drivers.slurm.replies import NodeStatus
from .asking import Request, does_not_fit

_OUT_OF_USE = ("DOWN", "DRAIN", "FAIL", "FUTURE")
# Nodes that differ only in these are asked about as one.
_NO_MATTER = ("nodeaddr", "nodehostname", "bcastaddr", "port", "realmemory", "tmpdisk", "weight", "features", "comment")
_MOST_KINDS = 50


def declared_out_of_use(conf: SlurmConf) -> dict[str, str]:
    """Each such node's state."""
    states = {name: node.get("state", "").upper() for name, node in conf.nodes.items()}
    for line in map(dict, map(parse_line, conf.settings.get("downnodes", []))):
        states.update(dict.fromkeys(expand(line["downnodes"]), line.get("state", "DOWN").upper()))
    return {name: state for name, state in states.items() if state.startswith(_OUT_OF_USE)}


def meant_to_work(nodes: Iterable[NodeStatus], conf: SlurmConf) -> list[NodeStatus]:
    """But for those that slurmctld will not take back on an admin's word."""
    out = declared_out_of_use(conf)
    return [n for n in nodes if n.name not in out and n.state != "FUTURE" and "INVALID_REG" not in n.flags]


def unusable(
    nodes: Sequence[NodeStatus],
    conf: SlurmConf,
    open_partitions: set[str],
    ask: Callable[[Iterable[Request]], Mapping[Request, str]],
) -> dict[str, str]:
    """Why, by node. Slurm is asked for the smallest job on one node of each kind."""
    found, out = {}, declared_out_of_use(conf)
    kinds, working = defaultdict(list), {node.name for node in meant_to_work(nodes, conf)}
    for node in nodes:
        places = tuple(name for name in node.partitions if name in open_partitions)
        if node.name in out:
            found[node.name] = f"its state would be {out[node.name]}"
        elif not places:
            found[node.name] = f"it would be in no {'open ' if node.partitions else ''}partition"
        elif node.name in working:
            settings = tuple(pair for pair in conf.nodes.get(node.name, {}).items() if pair[0] not in _NO_MATTER)
            kinds[places, settings, node.cpus].append(node.name)
    for kind, names in list(kinds.items())[:_MOST_KINDS]:
        for place in kind[0]:
            request = Request("root", (f"--partition={place}", f"--nodelist={names[0]}", "--mem=1", "--time=1"))
            if not does_not_fit(words := ask([request])[request]):
                break
        else:
            found.update(dict.fromkeys(names, words))
    return found
