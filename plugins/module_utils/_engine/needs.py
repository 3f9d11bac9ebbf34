"""What a compute node must have before it takes a job. Each family says its part."""

from __future__ import annotations

from dataclasses import field

from .._core.records import dataclass
from .machine import Attachment


@dataclass(frozen=True)
class NodeNeeds:
    mounts: list[str] = field(default_factory=list)
    packages: list[str] = field(default_factory=list)
    # By what is said where they are all missing, the paths of which one must be there.
    files: dict[str, list[str]] = field(default_factory=dict)
    users: Attachment | None = None  # a list of names
    directory: bool = False

    def __or__(self, other: NodeNeeds) -> NodeNeeds:
        return NodeNeeds(
            sorted({*self.mounts, *other.mounts}),
            sorted({*self.packages, *other.packages}),
            {**self.files, **other.files},
            self.users or other.users,
            self.directory or other.directory,
        )
