"""The host that a call runs on, and what came with the call."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import field
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from .._core.clock import Clock
from .._core.codec import decode
from .._core.errors import MusterError
from .._core.records import dataclass
from .._core.runner import Runner
from .._host.packages import Distribution
from .._host.systemd import Systemd

Value = TypeVar("Value")


@dataclass(frozen=True)
class Attachment:
    """Stands for a value that grows with the cluster. A host is sent that only if it reads it, and has no copy."""

    digest: str


class AttachmentMissingError(Exception):
    """Ends the call, which the control node then repeats with the attachment."""

    def __init__(self, attachment: Attachment) -> None:
        super().__init__(attachment.digest)
        self.digest = attachment.digest


@dataclass(frozen=True)
class Gone:
    """The nodes that have been removed from their schedulers."""

    hosts: list[str] = field(default_factory=list)  # that are nothing else to the cluster
    former_nodes: list[str] = field(default_factory=list)  # hosts that run no jobs any more, whatever else they do
    names: list[str] = field(default_factory=list)  # of nodes that have no host in the inventory


@dataclass(frozen=True)
class Departed:
    """What one host is told of those."""

    groups: dict[str, str] = field(default_factory=dict)  # by scheduler, the compute group that this host has left
    wholly: bool = False
    everyone: Attachment | None = None  # a Gone


@dataclass(frozen=True)
class Origin:
    """Who started a run, and from what. It is what the control node says, and proves nothing."""

    user: str = ""
    host: str = ""  # the control node
    commit: str = ""
    dirty: bool = False  # the inventory differs from that commit
    awx_job: str = ""


@dataclass
class Machine:
    runner: Runner
    clock: Clock
    # The `muster` command of the release that is running.
    program: Path = Path("/usr/local/bin/muster")
    attachments: Path = Path("/nonexistent")
    secrets: Mapping[str, str] = field(default_factory=dict)
    # The user that Ansible logs in as, if the inventory names one.
    login: str = ""
    dry_run: bool = False
    # For doctor, which goes on past a fault.
    examining: bool = False
    faults: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    departed: Departed = field(default_factory=Departed)
    origin: Origin | None = None

    @cached_property
    def systemd(self) -> Systemd:
        return Systemd(self.runner, self.clock)

    @cached_property
    def distribution(self) -> Distribution:
        return Distribution.of_this_host()

    def read(self, attachment: Attachment, kind: type[Value]) -> Value:
        path = self.attachments / attachment.digest
        if not path.exists():
            raise AttachmentMissingError(attachment)
        # One that has not been read for long is removed.
        path.touch()
        return decode(kind, json.loads(path.read_bytes()))

    @property
    def gone(self) -> Gone:
        return self.read(self.departed.everyone, Gone) if self.departed.everyone else Gone()

    def check(self, check: Callable[[], None]) -> None:
        """Runs a check whose fault need not end an examination."""
        try:
            check()
        except MusterError as fault:
            if not self.examining:
                raise
            self.faults.append(str(fault))

    def label(self, path: str) -> None:
        """Gives the path its default SELinux label."""
        if Path("/sys/fs/selinux/enforce").exists():
            self.runner.run(["restorecon", path], changing=True)
