"""A directory, read with OpenLDAP's ldapsearch over verified TLS."""

from __future__ import annotations

import base64
import binascii
import re
from collections.abc import Iterator, Sequence
from dataclasses import field

from .._core.errors import MusterError
from .._core.records import dataclass
from .._core.runner import Runner

# Active Directory gives at most 1,000 entries at once.
_PAGE, _SECONDS = 500, 300
_SIZE_LIMIT, _NO_SUCH_OBJECT, _BAD_LOGIN = 4, 32, 49
_LINE = re.compile(r"([\w;=*.-]+):(:?) *(.*)", re.ASCII)
# It gives the values of a long attribute 1,500 at a time, under a name such as member;range=0-1499.
_RANGE = re.compile(r"([\w-]+);range=[0-9]+-([0-9]+|\*)")
_MOST_RANGES = 1000
_FIXES = {
    _SIZE_LIMIT: "It answers only in part. Lift its size limit for this login.",
    _NO_SUCH_OBJECT: "Correct directory_base, or let this login read it.",
    _BAD_LOGIN: "Correct directory_bind_dn and directory_bind_password.",
}
_OTHERWISE = "Check directory_uris, that its certificate has that very name, and directory_authority."

# By attribute in lower case. The entry's own name is under dn.
Entry = dict[str, list[str]]


@dataclass(frozen=True)
class Login:
    uris: Sequence[str]
    authority: str  # a file of certificates
    name: str = ""
    password: str = field(default="", repr=False)
    verifies: str = "demand"
    starts_tls: bool = True


@dataclass(frozen=True)
class Base:
    dn: str
    scope: str = "sub"
    condition: str = ""


def parse_ldif(text: str) -> list[Entry]:
    entries = []
    for block in re.sub(r"\n ", "", text).split("\n\n"):
        entry: Entry = {}
        for line in (line for line in block.split("\n") if line and not line.startswith("#")):
            if not (parts := _LINE.fullmatch(line)):
                raise MusterError(f"ldapsearch printed something other than entries: {line[:100]!r}")
            entry.setdefault(parts[1].lower(), []).append(_decoded(parts[3]) if parts[2] else parts[3])
        if "dn" in entry:
            entries.append(entry)
    return entries


def _decoded(text: str) -> str:
    try:
        return base64.b64decode(text).decode(errors="replace")
    except binascii.Error:
        raise MusterError("ldapsearch printed a value that is cut short") from None


@dataclass(frozen=True)
class Directory:
    runner: Runner
    login: Login

    def search(self, base: Base, condition: str, attributes: Sequence[str]) -> list[Entry]:
        """Every entry with every value, or an error."""
        entries = self._search(base, condition, attributes, "-E", f"pr={_PAGE}/noprompt")
        for entry in entries:
            for key in [key for key in entry if _RANGE.fullmatch(key)]:
                entry.setdefault(key.partition(";")[0], []).extend(self._all_values(entry, key))
        return entries

    def sample(self, base: Base, condition: str, attributes: Sequence[str], most: int) -> list[Entry]:
        return self._search(base, condition, attributes, "-z", str(most), accepted=_SIZE_LIMIT)

    def _all_values(self, entry: Entry, key: str) -> Iterator[str]:
        part, name = entry, key.partition(";")[0]
        for _range in range(_MOST_RANGES):
            yield from part.pop(key)
            if (last := key.rpartition("-")[2]) == "*":
                return
            found = self._search(Base(entry["dn"][0], "base"), "(objectClass=*)", [f"{name};range={int(last) + 1}-*"])
            part = next(iter(found), {})
            if not (key := next(filter(_RANGE.fullmatch, part), "")):
                break
        raise MusterError(f"The directory gave only a part of {name} of {entry['dn'][0]}.")

    def _search(
        self, base: Base, condition: str, attributes: Sequence[str], *options: str, accepted: int = 0
    ) -> list[Entry]:
        login = self.login
        command = ["ldapsearch", "-LLL", "-x", "-o", "nettimeout=10", "-H", " ".join(login.uris), *options]
        command += ["-ZZ"] if login.starts_tls and not login.uris[0].startswith("ldaps:") else []
        command += ["-D", login.name, "-y", "/dev/stdin"] if login.name else []
        command += ["-b", base.dn, "-s", base.scope, f"(&{condition}{base.condition})", *attributes]
        environment = {"LDAPTLS_CACERT": login.authority, "LDAPTLS_REQCERT": login.verifies}
        reply = self.runner.run(command, stdin=login.password, environment=environment, timeout=_SECONDS)
        if reply.status not in (0, accepted):
            words = " ".join(reply.stderr.split())[:500] or f"exit status {reply.status}"
            raise MusterError(f"{', '.join(login.uris)}: {words}. {_FIXES.get(reply.status, _OTHERWISE)}")
        return parse_ldif(reply.stdout)
