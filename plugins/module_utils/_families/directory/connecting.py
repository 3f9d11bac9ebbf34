"""Puts a new sssd.conf in place, and proves it with a look-up. SSSD also runs on a file with which it knows nobody."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from ..._core.batches import batched
from ..._core.errors import MusterError, some_of
from ..._core.files import make_folder, read_text
from ..._core.records import dataclass
from ..._drivers.ldap import Base, Directory
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Diff
from ..._engine.resources.base import Comparison, Difference, Resource
from ..._engine.resources.files import keep_the_sites, write
from ..._host import processes
from . import sssd_conf
from .spec import Connection
from .sssd_conf import LOCKS, PASSWORD, PATH, Domain, Traits

# The last file that has passed. A run that is killed before the proof leaves one that differs from it.
PROVEN = Path("/var/lib/muster/directory/sssd.conf")
_CACHES, _SET_ASIDE = Path("/var/lib/sss/db"), PROVEN.with_name("caches")
_ACTIVE_DIRECTORY = "1.2.840.113556.1.4.800"
_LOOKUP_SECONDS, _SAMPLE, _IDS_PER_SEARCH = 20, 20, 200
_OF_PEOPLE = range(1000, 65534)


@dataclass(frozen=True)
class SssdConf(Resource):
    """The bind password comes among the call's secrets."""

    connection: Connection

    def compare(self, seen: Comparison) -> Difference | None:
        found, connection = seen.path(str(PATH)), self.connection
        text = found.text if found else ""
        wanted = sssd_conf.rendered(connection, Traits.noted_in(text), seen.machine.distribution.manager)
        shown, password = sssd_conf.without_password(text), sssd_conf.parse(text).get(PASSWORD, "")
        has_password = sssd_conf.password_hash(password, connection.bind_dn) == connection.password_hash
        # From 2.10 on, SSSD's own unit gives the file to its group.
        is_private = bool(found and found.mode in ("0600", "0640"))
        if shown == wanted and has_password and is_private and text == read_text(PROVEN):
            return None
        diff = Diff(str(PATH), shown, wanted)
        change = diff.change if shown != wanted else Change("write", str(PATH))
        return Difference(self, change, f"{PATH} is not as the inventory says", [diff])

    def apply(self, seen: Comparison) -> None:
        machine, password = seen.machine, seen.machine.secrets.get("password", "")

        def rendered(traits: Traits) -> str:
            return sssd_conf.rendered(self.connection, traits, machine.distribution.manager, password)

        try:
            plain = sssd_conf.parse(rendered(Traits()))
            directory = Directory(machine.runner, sssd_conf.login(plain))
            text = rendered(find_traits(directory, plain))
            users = some_users(directory, sssd_conf.parse(text))
            check_ids(directory, sssd_conf.parse(text), local_people())
        except MusterError as fault:
            raise MusterError(f"{fault} {PATH} is unchanged.") from None
        if found := seen.path(str(PATH)):
            keep_the_sites(str(PATH), found)
        _switch_to(text, read_text(PROVEN) or (found.text if found else ""), users, machine)


def reaching_fault(machine: Machine) -> list[str]:
    """For doctor. SSSD's cache would hide it."""
    try:
        if domain := sssd_conf.read():
            some_users(Directory(machine.runner, sssd_conf.login(domain)), domain)
    except MusterError as fault:
        return [f"It cannot read the directory, and knows only the users in its cache. {fault}"]
    return []


def find_traits(directory: Directory, domain: Domain) -> Traits:
    (root,) = directory.sample(Base("", "base"), "(objectClass=*)", ["supportedCapabilities"], 1) or [{}]
    if _ACTIVE_DIRECTORY in root.get("supportedcapabilities", ()):
        return Traits("ad", "member")
    top = Base(sssd_conf.bases(domain, "user")[0].dn, "base")
    locks = tuple(name for name, value in LOCKS.items() if directory.sample(top, _either(name, value), ["1.1"], 1))
    groups = f"(objectClass={sssd_conf.setting(domain, 'ldap_group_object_class')})"
    for member in ("member", "uniqueMember"):
        if any(
            directory.sample(base, f"{groups}({member}=*)", ["1.1"], 1) for base in sssd_conf.bases(domain, "group")
        ):
            return Traits("rfc2307bis", member, locks)
    return Traits(locks=locks)


def _either(name: str, value: str) -> str:
    """True of every entry, on a server that knows the attribute."""
    return f"(|({name}={value})(!({name}={value})))"


def some_users(directory: Directory, domain: Domain) -> list[str]:
    key, bases = sssd_conf.setting(domain, "ldap_user_name").lower(), sssd_conf.bases(domain, "user")
    entries = [
        each for base in bases for each in directory.sample(base, sssd_conf.user_condition(domain), [key], _SAMPLE)
    ]
    if not (names := [entry[key][0] for entry in entries if key in entry]):
        raise MusterError(
            f"The directory shows no user under {bases[0].dn}. Correct directory_base, or let this login read them."
        )
    return names


def check_ids(directory: Directory, domain: Domain, local: Mapping[int, str]) -> None:
    """Whoever has a local user's id has that user's files and jobs."""
    if domain.get("ldap_id_mapping", "").lower() == "true":
        return
    key, number = (sssd_conf.setting(domain, each).lower() for each in ("ldap_user_name", "ldap_user_uid_number"))
    for batch in batched(sorted(local), _IDS_PER_SEARCH):
        any_of = "".join(f"({number}={each})" for each in batch)
        for base in sssd_conf.bases(domain, "user"):
            for entry in directory.search(base, f"{sssd_conf.user_condition(domain)}(|{any_of})", [key, number]):
                name, uid = entry.get(key, [""])[0], int(entry[number][0])
                if name.lower() != local[uid].lower():
                    raise MusterError(
                        f"The directory's {name} has the uid {uid}, which {local[uid]} has here. Renumber one of them."
                    )


def local_people() -> dict[int, str]:
    rows = (line.split(":") for line in (read_text(Path("/etc/passwd")) or "").splitlines())
    return {int(row[2]): row[0] for row in rows if row[2:3] and row[2].isdecimal() and int(row[2]) in _OF_PEOPLE}


def _switch_to(text: str, earlier: str, users: Sequence[str], machine: Machine) -> None:
    """On an empty cache, since the old one would answer in the directory's place."""
    at_work = _known([str(uid) for uid in set(_process_owners()) if uid >= _OF_PEOPLE.start], machine)
    make_folder(_SET_ASIDE, 0o700)
    PROVEN.parent.chmod(0o700)
    complaints = machine.systemd.complaints_from_now("sssd")
    machine.systemd.stop("sssd")
    for path in _CACHES.glob("*.ldb"):
        # One that is there already is from a run that was killed, and is the better one.
        if not (_SET_ASIDE / path.name).exists():
            machine.runner.output(["cp", "--archive", str(path), str(_SET_ASIDE)])
        path.unlink()
    fault = _start_on(text, machine) or _lookup_fault(users, at_work, machine)
    if fault:
        said = complaints()
        machine.systemd.stop("sssd")
        for path in _SET_ASIDE.iterdir():
            machine.runner.output(["cp", "--archive", str(path), str(_CACHES)])
        if earlier:
            _start_on(earlier, machine)
        else:
            PATH.unlink()
    else:
        write(str(PROVEN), text.encode(), "root", "0600")
    for path in _SET_ASIDE.iterdir():
        path.unlink()
    if fault:
        raise MusterError(
            f"On the new settings {fault}, so {PATH} is put back. Correct directory_sssd_conf. It said: {said}."
        )


def _start_on(text: str, machine: Machine) -> str:
    write(str(PATH), text.encode(), "root", "0600")
    machine.label(str(PATH))
    machine.runner.run(["systemctl", "reset-failed", "sssd"])
    machine.systemd.bring_to("sssd", "restarted")
    outcome = machine.systemd.await_ready("sssd", lambda: True, 60)
    return outcome and f"SSSD {outcome}"


def _lookup_fault(users: Sequence[str], at_work: Mapping[str, int], machine: Machine) -> str:
    if not any(_known(users, machine) for poll in machine.clock.polls(_LOOKUP_SECONDS)):
        return f"SSSD knows none of {some_of(users, 3)}, whom the directory has"
    now = _known(list(at_work), machine)
    if lost := [name for name, uid in at_work.items() if now.get(name) != uid]:
        return f"{some_of(lost)}, who has processes here, would be unknown or have another uid"
    return ""


def _known(keys: Sequence[str], machine: Machine) -> dict[str, int]:
    """The uid of each of these names or uids that SSSD knows. Asked by another process, which remembers nothing."""
    reply = machine.runner.run(["getent", "--service=sss", "passwd", "--", *keys], timeout=120) if keys else None
    return {row.split(":")[0]: int(row.split(":")[2]) for row in (reply.stdout.splitlines() if reply else ())}


def _process_owners() -> Iterator[int]:
    for folder in processes.PROC.glob("[0-9]*"):
        with suppress(OSError):
            yield folder.stat().st_uid
