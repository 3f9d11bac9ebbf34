"""Picking nodes out of CycleCloud's list, and waiting for them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from ..._core.clock import Clock
from ..._core.errors import MusterError, did_you_mean
from ..._core.hostlist import expand
from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Node
from ..._host.names import short


@dataclass(frozen=True)
class Selection:
    """The nodes that a task names.

    Names, ids and hostnames add up. None means that it was not given, and an empty list picks nothing.
    """

    names: Sequence[str] | None = None
    ids: Sequence[str] | None = None
    hostnames: Sequence[str] | None = None

    @classmethod
    def of(cls, options: Mapping[str, list[str] | None]) -> Selection:
        names, hostnames = (_expanded(options[key]) for key in ("names", "hostnames"))
        return cls(names, options["ids"] and [each for each in options["ids"] if each.strip()], hostnames)

    @property
    def is_given(self) -> bool:
        return (self.names, self.ids, self.hostnames) != (None, None, None)

    def pick(self, nodes: Sequence[Node]) -> tuple[list[Node], list[str]]:
        """The nodes, and what was asked for and matches none. Whole names match, in any letter case."""
        picked: dict[str, Node] = {}
        missing = []
        selectors: list[tuple[Sequence[str] | None, Callable[[Node], str], Callable[[str], str]]] = [
            (self.names, lambda node: node.name, str.lower),
            (self.ids, lambda node: node.id, str.lower),
            (self.hostnames, lambda node: node.hostname, short),
        ]
        # A stopped node may keep a hostname that a live one has taken over, so live ones come last and win.
        live_last = sorted(nodes, key=lambda node: node.heading == "Started")
        for asked, value_of, normalised in selectors:
            if not asked:
                continue
            index = {normalised(value_of(node)): node for node in live_last}
            for word in asked:
                if node := index.get(normalised(word)):
                    picked[node.name] = node
                else:
                    missing.append(word)
        return list(picked.values()), missing


def unknown_node(word: str, cluster: str, nodes: Sequence[Node]) -> str:
    hint = did_you_mean(word, [node.name for node in nodes[:200]])
    return f"The CycleCloud cluster {cluster} has no node {word}. Check the name.{hint}"


@dataclass(frozen=True)
class Waiting:
    clock: Clock
    timeout: float = 300
    interval: float = 5
    fail_fast: bool = False

    def __post_init__(self) -> None:
        if self.interval <= 0:
            raise MusterError(f"poll_interval is {self.interval:g}. Give a number of seconds above 0.")

    def until(
        self,
        lacks: Callable[[Node], str],
        nodes: Sequence[Node],
        list_nodes: Callable[[], list[Node]],
        *,
        may_go: bool = False,
    ) -> tuple[list[Node], dict[str, str]]:
        """Waits until `lacks` finds nothing on any node.

        Gives the nodes as last seen, and the reason for each that failed. A poll is one request for all.
        """
        deadline = self.clock.monotonic() + self.timeout
        current = {_identity(node): node for node in nodes}
        failed: dict[str, str] = {}
        while True:
            open_nodes = [node for node in current.values() if node.name not in failed and lacks(node)]
            for node in open_nodes:
                if not may_go and node.heading != "Started":
                    failed[node.name] = f"{node.name} is {node.progress}, and is not being started. Start it."
                elif not may_go and node.failed and self.fail_fast:
                    failed[node.name] = f"{node.name} is {node.progress}. See CycleCloud's log for it."
            open_nodes = [node for node in open_nodes if node.name not in failed]
            left = deadline - self.clock.monotonic()
            if not open_nodes or left <= 0:
                break
            self.clock.sleep(min(self.interval, left))
            listed = {_identity(node): node for node in list_nodes()}
            if not may_go:
                gone = (node.name for key, node in current.items() if key not in listed)
                failed |= {
                    name: f"{name} has left the cluster while it was awaited. See CycleCloud's log." for name in gone
                }
            current = {key: listed[key] for key in current if key in listed}
        for node in open_nodes:
            failed[node.name] = (
                f"After {self.timeout:g} s {node.name} {lacks(node)}: it is {node.progress}. "
                "See CycleCloud's log for it, or raise wait_timeout."
            )
        return list(current.values()), failed


def not_ready(node: Node) -> str:
    return "" if node.ready else "is not Ready"


def _identity(node: Node) -> str:
    return node.id or node.name


def _expanded(given: list[str] | None) -> list[str] | None:
    # Joined first, since Ansible splits the text hpc-[1,3] at its comma.
    return None if given is None else list(dict.fromkeys(expand(",".join(given))))
