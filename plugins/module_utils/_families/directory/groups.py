"""Looks up each group that is newly to be let in. A misspelt one would shut its members out."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from ..._core.batches import batched
from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._core.records import dataclass
from ..._drivers.ldap import Directory
from ..._engine.outcome import Change
from ..._engine.resources.base import Comparison, Difference, Resource, Turn
from . import sssd_conf
from .sssd_conf import Domain

_NAMES_PER_SEARCH = 100


@dataclass(frozen=True)
class KnownGroups(Resource):
    names: tuple[str, ...]
    turn = Turn.USERS  # before they are written

    def compare(self, seen: Comparison) -> Difference | None:
        change = Change("look up the group", some_of(self.names))
        return Difference(self, change, f"{some_of(self.names)} may not log in yet") if self.names else None

    def apply(self, seen: Comparison) -> None:
        domain = sssd_conf.read()
        local = {line.partition(":")[0].lower() for line in (read_text(Path("/etc/group")) or "").splitlines()}
        asked = [name for name in self.names if name not in local]
        if unknown := unknown_among(asked, Directory(seen.machine.runner, sssd_conf.login(domain)), domain):
            raise MusterError(
                f"The directory has no group {some_of(unknown)}, so who may log in is unchanged. "
                "Make it, or correct directory_accounts, directory_login_groups or directory_admin_groups."
            )


def unknown_among(names: Sequence[str], directory: Directory, domain: Domain) -> Collection[str]:
    kind, key = (sssd_conf.setting(domain, f"ldap_group_{each}").lower() for each in ("object_class", "name"))
    found: set[str] = set()
    for batch in batched(names, _NAMES_PER_SEARCH):
        any_of = "".join(f"({key}={_escaped(name)})" for name in batch)
        for base in sssd_conf.bases(domain, "group"):
            entries = directory.search(base, f"(objectClass={kind})(|{any_of})", [key])
            found.update(name.lower() for entry in entries for name in entry.get(key, ()))
    return [name for name in names if name not in found]


def _escaped(name: str) -> str:
    return re.sub(r"[\\*()]", lambda found: f"\\{ord(found[0]):02x}", name)
