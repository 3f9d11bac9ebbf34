"""What verify is to try, and what it has found."""

from __future__ import annotations

from dataclasses import field

from ..._core.records import dataclass

PASSED = "ok"
# The table's columns. `job` is whether the node ran one at all.
CHECKS = ("job", "identity", "mounts", "gpus", "module", "container", "mpi", "speed")


@dataclass(frozen=True)
class Declared:
    """Of one node."""

    mounts: list[str] = field(default_factory=list)
    has_modules: bool = False
    has_containers: bool = False
    has_mpi: bool = False


@dataclass(frozen=True)
class Order:
    user: str
    nodes: dict[str, Declared]
    wait_seconds: int
    module: str = ""
    options: list[str] = field(default_factory=list)  # srun's


@dataclass(frozen=True)
class Verdicts:
    # By node and check, PASSED or what is wrong. A check that is missing did not apply, or could not be made.
    by_node: dict[str, dict[str, str]] = field(default_factory=dict)

    @property
    def faults(self) -> dict[str, list[str]]:
        found = {
            node: [f"{check}: {own[check]}" for check in CHECKS if own.get(check, PASSED) != PASSED]
            for node, own in self.by_node.items()
        }
        return {node: faults for node, faults in found.items() if faults}
