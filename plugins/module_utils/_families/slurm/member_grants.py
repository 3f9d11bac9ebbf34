"""The places in Slurm's accounts that the directory's sync has granted. The inventory's accounts leave them alone."""

from __future__ import annotations

from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.records import dataclass
from .account_tree import Key
from .head import Head


@dataclass(frozen=True)
class MemberGrants:
    """Each is by account."""

    members: dict[str, list[str]] = field(default_factory=dict)
    # Those of them who have left, each with the MaxSubmitJobs and GrpSubmitJobs that they had.
    barred: dict[str, dict[str, tuple[str, str]]] = field(default_factory=dict)
    coordinators: dict[str, list[str]] = field(default_factory=dict)

    @property
    def keys(self) -> set[Key]:
        return {(account, user) for account, users in self.members.items() for user in users}


MEMBER_GRANTS_FORMAT = Format(MemberGrants)


def path_on(head: Head) -> Path:
    return head.link / "grants-of-directory.json"


def read(head: Head) -> MemberGrants:
    fix = "Restore it. Without it, nobody who has left so far is barred."
    return stored.load(path_on(head), MEMBER_GRANTS_FORMAT, fix) or MemberGrants()
