"""The login by which a host hands over a copy. It can run one command, which only takes one in."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._engine.family import Family
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.resources.base import Resource
from ..._engine.resources.files import PROGRAM_PATH, Folder, Unwanted, write
from ..._engine.resources.system import Command, User
from .spec import (
    AUTHORIZED_KEYS,
    COPIES,
    KEY,
    KNOWN_HOSTS,
    OWN_FOLDER,
    USER,
    BackupHost,
    BackupSettings,
    KeyFacts,
    Policy,
)

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step

HOST_ALIAS = "copies"
_PUBLIC_KEY = re.compile(r"[\w-]+ [A-Za-z0-9+/=]+")


def of_a_sender() -> list[Resource]:
    command = ["ssh-keygen", "-q", "-t", "ecdsa", "-N", "", "-f", str(KEY)]
    making = Command(command, f"{KEY} is missing", Change("make", "the key for the backups' copies"))
    return [] if KEY.exists() else [Folder(str(OWN_FOLDER)), making]


def of_a_keeper(host: BackupHost) -> Iterator[Resource]:
    if host.senders:
        # sshd runs a forced command through the user's shell.
        yield from (User(USER, home=str(OWN_FOLDER), shell="/bin/sh"), Folder(str(COPIES), USER, "0700"))
    else:
        yield Unwanted(str(AUTHORIZED_KEYS))


def facts() -> KeyFacts:
    host_keys = map(_key_in, sorted(Path("/etc/ssh").glob("ssh_host_*_key.pub")))
    authorized_keys, known_hosts = (read_text(path) or "" for path in (AUTHORIZED_KEYS, KNOWN_HOSTS))
    public_key = _key_in(KEY.with_suffix(".pub"))
    return KeyFacts(public_key, list(filter(None, host_keys)), authorized_keys, known_hosts, _settled())


def _settled() -> BackupHost:
    try:
        return BackupSettings.load().host
    except MusterError:  # This run writes the file anew.
        return BackupHost()


def put(machine: Machine, authorized_keys: str, known_hosts: str) -> None:
    for path, text in ((AUTHORIZED_KEYS, authorized_keys), (KNOWN_HOSTS, known_hosts)):
        if text and not machine.dry_run:
            write(str(path), text.encode(), "root", "0644")
    if authorized_keys and not machine.dry_run and Path("/sys/fs/selinux/enforce").exists():
        machine.runner.run(["chcon", "--recursive", "--type=ssh_home_t", str(AUTHORIZED_KEYS.parent)], changing=True)


def exchange_step(family: Family[Policy, BackupHost]) -> Step:
    from ..._engine.running.converging import facts_of
    from ..._engine.running.steps import EachHost

    def found(run: Run, name: str) -> KeyFacts:
        return facts_of(run, family, name, KeyFacts) or KeyFacts()

    def new_texts(run: Run, name: str) -> list[str]:
        """Empty for a file that is right. What it says of a host that is not in the run stays."""
        if not run.has(family, name):
            return []
        host, own = family.sent_to(run, name)[1], found(run, name)
        earlier = {line.rpartition(" ")[2]: f"{line}\n" for line in own.authorized_keys.splitlines()}
        authorized = "".join(
            _authorizing(found(run, sender).public_key, sender) or earlier.get(sender, "") for sender in host.senders
        )
        known = (
            "".join(f"{HOST_ALIAS} {key}\n" for key in found(run, host.copy_host).host_keys) if host.copy_host else ""
        )
        return ["" if new == old else new for new, old in ((authorized, own.authorized_keys), (known, own.known_hosts))]

    def take(run: Run, name: str) -> None:
        run.on(name).call(put, *new_texts(run, name))
        run.record(name, Outcome([Change("put in place", "the keys for the backups' copies")]))

    return EachHost("Let the backups' copies in", take, lambda run, name: any(new_texts(run, name)))


def _authorizing(key: str, sender: str) -> str:
    return f'restrict,command="{PROGRAM_PATH} backup receive" {key} {sender}\n' if _PUBLIC_KEY.fullmatch(key) else ""


def _key_in(path: Path) -> str:
    return " ".join((read_text(path) or "").split()[:2])
