"""What a node is to watch, and which nodes a head is to ask."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from ..._engine.machine import Attachment
from ..._engine.needs import NodeNeeds

WATCHED_PATH, ASKED_PATH = Path("/etc/muster/ready.json"), Path("/etc/muster/ready-nodes.json")
SERVICE, HEAD_SERVICE = "muster-ready", "muster-ready-nodes"
# Runs before each job. Its one argument is the status with which it turns a job away.
GATE = "/etc/muster/ready-gate"
GRIDENGINE_PROLOG = f"{GATE} 99"
# Their nodes may give no orders, so the head asks them and acts.
ASKED_BY_THE_HEAD = ("pbs", "gridengine")
# The status of `muster ready` for a node that lacks something. A fault of the command's own gives 1 or 2.
NOT_READY = 3
_FIX = "Run site.yml on this host."


@dataclass(frozen=True)
class Watched:
    port: int
    # By scheduler, where its commands are.
    schedulers: dict[str, dict[str, Any]] = field(default_factory=dict)
    mounts: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    files: dict[str, list[str]] = field(default_factory=dict)  # as in NodeNeeds
    users: list[str] = field(default_factory=list)
    directory: bool = False
    infiniband: bool = False

    @classmethod
    def load(cls) -> Watched:
        return stored.require(WATCHED_PATH, WATCHED_FORMAT, f"Only a compute node is watched. {_FIX}")


@dataclass(frozen=True)
class AskedNodes:
    port: int
    schedulers: dict[str, dict[str, Any]]
    # By scheduler, the inventory's nodes, which it may not have yet.
    names: dict[str, list[str]]

    @classmethod
    def load(cls) -> AskedNodes:
        return stored.require(ASKED_PATH, ASKED_NODES_FORMAT, _FIX)


WATCHED_FORMAT = Format(Watched)
ASKED_NODES_FORMAT = Format(AskedNodes)


@dataclass(frozen=True)
class ReadyHost:
    name: str
    schedulers: dict[str, dict[str, Any]] = field(default_factory=dict)  # whose node it is
    needs: NodeNeeds | None = None  # None where it is not watched
    infiniband: bool = False
    asked: Attachment | None = None  # on a head, its AskedNodes
