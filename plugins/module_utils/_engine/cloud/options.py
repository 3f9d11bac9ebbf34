"""The options that the CycleCloud modules share, as their documentation fragments describe them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ..._core.clock import Clock
from ..._drivers.cyclecloud.client import CycleCloud
from ..._drivers.cyclecloud.connection import Connection
from .selection import Waiting

CONNECTION_OPTIONS: dict[str, Any] = {
    "url": {},
    "username": {},
    "password": {"no_log": True},
    "cluster": {},
    "ca_path": {"type": "path"},
    "validate_certs": {"type": "bool"},
    "node_config": {"type": "path"},
    "timeout": {"type": "int", "default": 30},
    "retries": {"type": "int", "default": 4},
}
NODE_OPTIONS: dict[str, Any] = {
    "names": {"type": "list", "elements": "str", "aliases": ["name"]},
    "ids": {"type": "list", "elements": "str"},
    "hostnames": {"type": "list", "elements": "str"},
    "wait_timeout": {"type": "int", "default": 300},
    "poll_interval": {"type": "float", "default": 5},
    "on_failed": {"default": "wait", "choices": ["wait", "fail"]},
}


def connect(options: Mapping[str, Any]) -> CycleCloud:
    return CycleCloud(Connection.resolve(options, os.environ))


def waiting(options: Mapping[str, Any]) -> Waiting:
    return Waiting(Clock(), options["wait_timeout"], options["poll_interval"], options["on_failed"] == "fail")
