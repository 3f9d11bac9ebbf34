"""Users and groups with the same ids everywhere. None is ever deleted or renumbered, and nor is a home folder."""

from __future__ import annotations

import base64
import binascii
import os
import pwd
import re
import struct
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from pathlib import Path

from ..._core import stored
from ..._core.codec import Format
from ..._core.errors import MusterError, some_of
from ..._core.files import read_text
from ..._core.records import dataclass
from ..._engine.mass_removal import Removal
from ..._engine.outcome import Change
from ..._engine.resources.system import Command
from ..._host import paths
from .spec import Person

# Its members are the users that we made, so that one who is taken out can be told from the site's own.
OURS = "muster-users"
ETC, GRANTS = Path("/etc"), Path("/var/lib/muster/people.json")
_ADMIN_GROUPS = {"sudo", "wheel"}
_BEGIN, _END = "# BEGIN muster.hpc", "# END muster.hpc"
# A home appears whole or not at all, since a run may be killed, and hosts that share it make it at the same time.
_MAKE_HOME = """set -e; mkdir -p "$(dirname "$1")"; new=$(mktemp -d "$1.muster.XXXXXX"); trap 'rm -rf "$new"' EXIT
test ! -d /etc/skel || cp -rT /etc/skel "$new"
chown -R "$2:" "$new"
mv -nT "$new" "$1" || test -d "$1"
"""
# As the user, who may have put a link in the file's place. Their own keys stay.
_WRITE_KEYS = f"""set -e; umask 077; mkdir -p "$1/.ssh"; cd "$1/.ssh"; touch authorized_keys
{{ awk '/^{_BEGIN}$/,/^{_END}$/ {{ next }} 1' authorized_keys; cat; }} > ".muster.$2"
mv ".muster.$2" authorized_keys"""


def checked_key(text: str, where: str) -> str:
    """One line of authorized_keys. A wrong one is not shown, since it may be a private key."""
    line = text.strip()
    match = re.fullmatch(r"(?:\S.* )??((?:ssh|ecdsa|sk)-[\w@.-]+)[ \t]+([A-Za-z0-9+/]+=*)(?:[ \t].*)?", line)
    with suppress(binascii.Error, struct.error):
        if match and line.replace("\t", " ").isprintable():
            blob, parts = base64.b64decode(match[2]), []
            while blob and (size := struct.unpack("!I", blob[:4])[0] + 4) <= len(blob):
                parts.append(blob[4:size])
                blob = blob[size:]
            if not blob and parts[1:] and parts[0] == match[1].encode():
                return line
    kind = "a private key" if "PRIVATE KEY" in text else "cut short, on several lines, or no SSH key"
    raise MusterError(f"{where} is {kind}. Give the one line of a .pub file.")


def account_commands(
    host: str, people: Sequence[Person], groups: Mapping[str, int], ansible_user: str
) -> Iterator[Command]:
    """Brings the local users and groups to those declared. One that a directory service provides is left to it."""
    if missing := missing_shells(people):
        raise MusterError(f"{host} {lack(min(missing), missing[min(missing)])}")
    accounts = _Accounts(host, groups, ansible_user)
    declared = [each for each in people if each.name in accounts.users or not paths.ids_of(each.name)]
    yield from accounts.group_commands(declared)
    for person in declared:
        yield from accounts.user_commands(person)
    for name in _leavers(people, ansible_user):
        yield from accounts.leaver_commands(name)
    # Last, so that a run which is killed still knows what to take back.
    yield from accounts.record_commands()


class _Accounts:
    def __init__(self, host: str, groups: Mapping[str, int], ansible_user: str) -> None:
        self._host, self._ansible_user, self._new_groups = host, ansible_user, dict(groups)
        self.users, self._local_groups, self._shadow = (_table(name) for name in ("passwd", "group", "shadow"))
        self._memberships, self._grants = _memberships(self._local_groups), _grants()
        self._recorded = self._grants.groups if self._grants else None
        self._primary = dict(self._grants.primary) if self._grants else {}
        # Before there was a record, only Muster could keep someone in one of cluster_groups.
        self._granted = {name: list(groups) for name in self.users} if self._recorded is None else self._recorded
        self._now_granted = {name: each for name, each in (self._recorded or {}).items() if name == ansible_user}

    def group_commands(self, declared: Sequence[Person]) -> Iterator[Command]:
        need_one = (each for each in declared if each.name not in self.users or each.name in self._primary)
        own_groups = {each.name: each.uid for each in need_one if not each.group}
        self._new_groups = {**own_groups, **self._new_groups}
        for name, gid in self._new_groups.items():
            found = paths.gid_of(name)
            if name in self._local_groups or found is None:
                _check_id(self._host, "gid", name, gid, found, paths.group_with(gid))
            if found is None:
                change = Change("add the user" if name in own_groups else "add the group", name)
                yield Command(["groupadd", f"--gid={gid}", name], f"The group {name} is missing", change)
        if declared and OURS not in self._local_groups:
            yield Command(["groupadd", "--system", OURS], f"The group {OURS} is missing", Change("add the group", OURS))

    def user_commands(self, person: Person) -> Iterator[Command]:
        ids, name = paths.ids_of(person.name), person.name
        _check_id(self._host, "uid", name, person.uid, ids and ids[0], paths.user_with(person.uid))
        has, wanted = self._memberships.get(name, set()), self._groups_for(person)
        if name == self._ansible_user and (lost := _ADMIN_GROUPS & (has - wanted)):
            raise MusterError(
                f"Refused: {name} would leave {some_of(lost)} on {self._host}, and Ansible logs in as {name}. "
                "Keep that group in cluster_users, or run as another user."
            )
        settings = [f"--shell={person.shell}", f"--comment={person.comment}", f"--groups={','.join(sorted(wanted))}"]
        primary = self._primary_group_for(person, ids)
        settings += [f"--gid={primary}"] if primary else []
        if not ids:
            own = [f"--uid={person.uid}", f"--home-dir=/home/{name}", "--no-create-home"]
            yield Command(
                ["useradd", *own, *settings, name], f"The user {name} is missing", Change("add the user", name)
            )
            return
        comment, shell = self.users[name][4], self.users[name][6]
        is_same = (has, shell, comment) == (wanted, person.shell, person.comment) and not primary
        if not is_same or _is_locked(self._shadow, name):
            finding = f"The user {name} is not as cluster_users says"
            yield Command(["usermod", *settings, "--expiredate=", name], finding, Change("update the user", name))

    def leaver_commands(self, name: str) -> Iterator[Command]:
        left = f"{name} has left cluster_users"
        # An expired account is refused with a key too, which one with a locked password is not.
        if not _is_locked(self._shadow, name):
            yield Command(
                ["usermod", "--expiredate=1", name], f"{left}, and can still log in", Change("lock out", name)
            )
        for group in sorted(self._memberships[name].intersection(self._granted.get(name, ()))):
            change = Change("take", f"{name} out of {group}")
            yield Command(["gpasswd", "--delete", name, group], f"{left}, and is in {group}", change)

    def record_commands(self) -> Iterator[Command]:
        grants = GrantedGroups(self._now_granted, self._primary)
        if grants != self._grants:
            write = ["sh", "-c", 'mkdir -p -m 755 "${1%/*}" && cat > "$1.new" && mv "$1.new" "$1"', "sh", str(GRANTS)]
            text = stored.text(PEOPLE_FORMAT, grants)
            yield Command(
                write, f"{GRANTS} does not list the groups of cluster_users", Change("write", str(GRANTS)), text
            )

    def _primary_group_for(self, person: Person, ids: tuple[int, int] | None) -> str:
        """The group to change to, if any. One that Muster did not set stays while none is declared."""
        was_ours = self._primary.pop(person.name, "")
        if person.group:
            self._primary[person.name] = person.group
        wanted = person.group or (person.name if was_ours or not ids else "")
        return "" if ids and ids[1] == paths.gid_of(wanted or "") else wanted

    def _groups_for(self, person: Person) -> set[str]:
        """Those that are declared, and those that someone else gave the user."""
        name, named = person.name, [*person.groups, *filter(None, [person.group])]
        if unknown := [each for each in named if each not in self._new_groups and paths.gid_of(each) is None]:
            raise MusterError(
                f"{self._host} has no group {unknown[0]}, which {name} is to be in. Add it to cluster_groups."
            )
        own = sorted({each for each in person.groups if each in self._local_groups or each in self._new_groups})
        self._now_granted[name] = own
        return {*(self._memberships.get(name, set()) - set(self._granted.get(name, ()))), *own, OURS}


def undeclared_groups(people: Sequence[Person], groups: Collection[str]) -> list[str]:
    """For users who were made before there was a record of grants, where nobody can say who gave them these."""
    if _grants():
        return []
    declared = {person.name: person.groups for person in people}
    found = [
        f"{name} in {group}"
        for name, has in sorted(_memberships(_table("group")).items())
        for group in sorted(has - {OURS, *groups, *declared.get(name, ())})
        if OURS in has
    ]
    fix = "Muster leaves them, now and later. Declare them, or remove them with gpasswd."
    return [f"cluster_users does not declare {some_of(found, 50)}. {fix}"] if found else []


def removal(people: Sequence[Person], ansible_user: str) -> Removal:
    shadow = _table("shadow")
    active = [name for name in _made() if not _is_locked(shadow, name)]
    return Removal.between("users", active, [ansible_user, *(each.name for each in people)])


def locked_out_uids() -> list[int]:
    """Of those who have left cluster_users."""
    made = _made()
    shadow, users = (_table(name) if made else {} for name in ("shadow", "passwd"))
    return sorted(int(users[name][2]) for name in made if name in users and _is_locked(shadow, name))


def missing_shells(people: Sequence[Person]) -> dict[str, list[str]]:
    """Each with the users who are to have it. Those of a directory service have the shell that it gives them."""
    local, found = _table("passwd"), dict[str, list[str]]()
    for person in people:
        runs = Path(person.shell).is_file() and os.access(person.shell, os.X_OK)
        if not runs and (person.name in local or not paths.ids_of(person.name)):
            found.setdefault(person.shell, []).append(person.name)
    return found


def lack(shell: str, users: Sequence[str]) -> str:
    return f"lacks {shell}, the shell of {some_of(users)}. Install it there, or correct cluster_users."


def home_commands(host: str, people: Sequence[Person], ansible_user: str) -> Iterator[Command]:
    local = _table("passwd")
    for person in (each for each in people if each.name in local or not paths.ids_of(each.name)):
        name, known = person.name, person.name in local
        home = Path(local[name][5] if known else f"/home/{name}")
        if not home.exists():
            make = ["sh", "-c", _MAKE_HOME, "sh", str(home), name]
            yield Command(make, f"{home} is missing", Change("make the home of", name))
        elif home.stat().st_uid != person.uid:
            raise MusterError(
                f"{home} on {host} belongs to the uid {home.stat().st_uid}, and {name} is to be {person.uid}. "
                f"Give {name} that uid, or move the folder."
            )
        if not known or _block(person.ssh_keys) not in _read_as(name, home / ".ssh/authorized_keys"):
            finding = f"The SSH keys of {name} are not those of cluster_users"
            yield _key_command(host, name, home, person.ssh_keys, finding)
    for name in (each for each in _leavers(people, ansible_user) if each in local):
        home = Path(local[name][5])
        keys = _read_as(name, home / ".ssh/authorized_keys")
        if _BEGIN in keys.splitlines() and _block([]) not in keys:
            yield _key_command(host, name, home, [], f"{name} has left cluster_users, and still has its SSH keys")


def _block(keys: Sequence[str]) -> str:
    return "".join(f"{line}\n" for line in (_BEGIN, *keys, _END))


def _key_command(host: str, name: str, home: Path, keys: Sequence[str], finding: str) -> Command:
    as_user = ["runuser", "--user", name, "--", "sh", "-c", _WRITE_KEYS, "sh", str(home), host]
    return Command(as_user, finding, Change("set the SSH keys of", name), _block(keys))


def _made() -> list[str]:
    return sorted(filter(None, _table("group").get(OURS, [""] * 4)[3].split(",")))


def _leavers(people: Sequence[Person], ansible_user: str) -> list[str]:
    staying = {ansible_user, *(each.name for each in people)}
    return [name for name in _made() if name not in staying]


def _memberships(groups: Mapping[str, Sequence[str]]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for group, fields in groups.items():
        for name in fields[3].split(","):
            found.setdefault(name, set()).add(group)
    return found


@dataclass(frozen=True)
class GrantedGroups:
    """By user, the groups that Muster has put them in."""

    groups: dict[str, list[str]]
    primary: dict[str, str] = field(default_factory=dict)


PEOPLE_FORMAT = Format(GrantedGroups)


def _grants() -> GrantedGroups | None:
    return stored.load(GRANTS, PEOPLE_FORMAT, "Restore it. Without it, no group that was granted so far is taken back.")


def _check_id(host: str, kind: str, name: str, wanted: int, has: int | None, holder: str | None) -> None:
    places = "gid in cluster_groups, or uid in cluster_users" if kind == "gid" else "uid in cluster_users"
    fix = f"Give {name} {'another' if has is None else 'a'} {places}"
    if has is not None and has != wanted:
        raise MusterError(
            f"{name} has the {kind} {has} on {host}, and is to have {wanted}. {fix}, or renumber it there."
        )
    if has is None and holder:
        raise MusterError(f"{name} is to have the {kind} {wanted}, which {holder} has on {host}. {fix}.")


def _table(name: str) -> dict[str, list[str]]:
    rows = (line.split(":") for line in (read_text(ETC / name) or "").splitlines() if line.count(":") >= 3)
    return {row[0]: row for row in rows}


def _is_locked(shadow: Mapping[str, list[str]], name: str) -> bool:
    return shadow.get(name, [])[7:8] == ["1"]


def _read_as(user: str, path: Path) -> str:
    """Root may not read it over NFS, and must not follow the user's links."""
    os.seteuid(pwd.getpwnam(user).pw_uid)
    try:
        with os.fdopen(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as stream:
            return (stream.read(2**20) or b"").decode(errors="replace")
    except OSError:
        return ""
    finally:
        os.seteuid(0)
