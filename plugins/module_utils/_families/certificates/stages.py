"""What a host should have so that it can verify the others, and be verified by them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import count

from ..._core import stored
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Comparison, Difference, Resource, Turn
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program, Unwanted, write
from ..._engine.resources.services import UNIT_FOLDER, Service, unit
from ..._engine.resources.system import Package, User
from ..._host import paths, x509
from ..._host.tls_files import AUTHORITY, CERTIFICATE, EXPIRY, FOLDER, KEY, USER
from . import authority, renewal
from .spec import OVERDUE_AT_DAYS, PLACE_FORMAT, SETTINGS_PATH, Certificates, CertifiedHost, HostFacts

INSTALL = install_stage("Install what certificates need")
KEYS = Stage("keys", "Make each host's key")
TRUST = Stage("trust", "Put the certificates in place")
SERVICE, _RENEWAL = "muster-certificates", "muster-renew"
# Above Slurm's and telemetry's. A system id could be one that a later package or slurm_munge_uid needs.
_FIRST_UID = 64032
_TIMER = f"""{HEADER}[Unit]
Description=Has this host's certificate renewed when it is due

[Timer]
OnCalendar=daily
RandomizedDelaySec=30min
Persistent=true

[Install]
WantedBy=timers.target
"""


@dataclass(frozen=True)
class HostKey(Resource):
    """Made here, and read by nobody else. One that others could read is replaced."""

    is_readable: bool
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(str(KEY))
        if found and self.is_readable and (found.owner, found.mode) == (USER, "0640"):
            return None
        return Difference(self, Change("make", "the host's TLS key"), f"{KEY} is missing, damaged or not private")

    def apply(self, seen: Comparison) -> None:
        write(str(KEY), x509.new_key().encode(), USER, "0640")


@dataclass(frozen=True)
class NewCertificate(Resource):
    """Listed only while one is due."""

    why: str
    text: str
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference:
        return Difference(self, Change("put in place", "a new certificate"), self.why)

    def apply(self, seen: Comparison) -> None:
        if not self.text:
            raise MusterError(f"{self.why}, and the head has issued none in this run. Run it again.")
        renewal.put_in_place(self.text)


@dataclass(frozen=True)
class Unregistered(Resource):
    hosts: Sequence[str]

    def compare(self, seen: Comparison) -> Difference | None:
        if not (listed := sorted(authority.register().keys() & self.hosts if self.hosts else ())):
            return None
        finding = f"It would renew the certificate of {', '.join(listed)}, which was removed"
        return Difference(self, Change("stop renewing the certificate of", ", ".join(listed)), finding)

    def apply(self, seen: Comparison) -> None:
        authority.forget(self.hosts, seen.machine.clock)


def certificate_stages(cluster: Certificates, host: CertifiedHost, machine: Machine) -> Iterator[Contents]:
    facts, place = HostFacts(AUTHORITY.exists()), stored.text(PLACE_FORMAT, cluster.place)
    folders: list[Resource] = [Folder("/etc/muster"), Folder(str(FOLDER))]
    trust: list[Resource] = [File(str(AUTHORITY), cluster.authority), File(str(SETTINGS_PATH), place)]
    # Until the head has made the authority, only a preview can say what will follow.
    is_known = bool(cluster.authority) or machine.dry_run or machine.examining
    if not host.names:
        yield Contents(TRUST, [*folders, *trust] if is_known else [], facts)
        return
    yield Contents(INSTALL, [_user(), Package("python3-cryptography")], facts)
    own = renewal.Own.load()
    fault = own.fault(x509.certificates_in(cluster.authority), host.names, machine.clock.now(), OVERDUE_AT_DAYS)
    facts = HostFacts(facts.trusts_an_authority, own.public_key, needs_certificate=bool(fault))
    yield Contents(KEYS, [*folders, HostKey(bool(own.public_key))], facts)
    if fault or not own.certificate:
        trust.append(NewCertificate(fault, host.issued))
    else:
        trust.append(File(str(EXPIRY), renewal.expiry_text(own.certificate)))
    trust += _renewal()
    if host.name == cluster.head:
        trust += [*_service(cluster), *roster(machine)]
    yield Contents(TRUST, trust if is_known else [])


def roster(machine: Machine) -> list[Resource]:
    return [Unregistered([*machine.gone.hosts, *machine.gone.names])]


def leaving() -> list[Resource]:
    return [Service(f"{_RENEWAL}.timer", running=False), *(Unwanted(str(path)) for path in (KEY, CERTIFICATE, EXPIRY))]


def _user() -> User:
    if paths.ids_of(USER):
        return User(USER)
    number = next(each for each in count(_FIRST_UID) if not (paths.user_with(each) or paths.group_with(each)))
    return User(USER, number, number)


def _renewal() -> list[Resource]:
    service = ["Type=oneshot", f"ExecStart={PROGRAM_PATH} certificates renew", "Restart=on-failure", "RestartSec=15min"]
    timer = File(f"{UNIT_FOLDER}/{_RENEWAL}.timer", _TIMER)
    renew = unit(_RENEWAL, "Renews this host's certificate", "network-online.target", service)
    return [Program(), renew, timer, Service(f"{_RENEWAL}.timer", (timer.path,))]


def _service(cluster: Certificates) -> list[Resource]:
    service = [f"ExecStart={PROGRAM_PATH} certificates serve", "Restart=always", "RestartSec=2"]
    service += [f"SupplementaryGroups={USER}", "CapabilityBoundingSet=", "NoNewPrivileges=yes", "ProtectSystem=strict"]
    own = unit(SERVICE, "Issues the cluster's certificates", "network-online.target", service)
    return [own, Service(SERVICE, (PROGRAM_PATH, str(SETTINGS_PATH), own.path), port=cluster.place.port)]
