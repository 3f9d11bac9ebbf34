"""One certificate authority for the cluster, on its head, and a certificate for each host that serves TLS."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._core.files import read_text
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._engine.allegiance import TAKE_OVER
from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.resources.base import Resource
from ..._engine.standing import HeadStanding
from ..._host import network, x509
from ..._host.tls_files import AUTHORITY
from . import authority, stages
from .authority import AuthorityNow, Entry
from .spec import OVERDUE_AT_DAYS, Certificates, CertifiedHost, HostFacts
from .stages import INSTALL, KEYS, TRUST

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Once, Step


@dataclass(frozen=True)
class Issued:
    text: str = ""


@dataclass(frozen=True)
class Chain:
    """The head's. It is noted apart from the register, which each host's task would otherwise have to read."""

    text: str = ""


_MADE = Change("make", "the cluster's certificate authority")


class CertificatesFamily(Family[Certificates, CertifiedHost]):
    name = role = "certificates"
    secrets = ("certificates_authority_key",)
    stands_alone = False
    cluster_type, host_type = Certificates, CertifiedHost
    stage_order = (INSTALL, KEYS, TRUST)

    def is_used(self, inventory: Inventory) -> bool:
        from ..._engine.schedulers import heads_of
        from .describe import servers

        return bool(heads_of(inventory)) and any(servers(inventory))

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        from ..._engine.schedulers import heads_of

        family, head = next(iter(heads_of(inventory).items()))
        return [(family.head_group, inventory.variables(self.name, head)["certificates_port"])]

    def describe(self, inventory: Inventory) -> Spec[Certificates, CertifiedHost]:
        from .describe import describe_certificates

        return describe_certificates(inventory)

    def stages(self, cluster: Certificates, host: CertifiedHost, machine: Machine) -> Iterator[Contents]:
        return stages.certificate_stages(cluster, host, machine)

    def leaving(self, cluster: Certificates, host: CertifiedHost, machine: Machine) -> Sequence[Resource]:
        return stages.leaving() if machine.departed.wholly else []

    def roster(self, cluster: Certificates, host: CertifiedHost, machine: Machine) -> Sequence[Resource]:
        return stages.roster(machine) if host.name == cluster.head else []

    def findings(self, cluster: Certificates, host: CertifiedHost, machine: Machine, facts: Any) -> Iterator[str]:
        if not facts.public_key:
            return
        address, port = cluster.place.address, cluster.place.port
        if host.name != cluster.head:
            if fault := network.connection_fault(address, port):
                yield f"It cannot renew its certificate at {address}, port {port}: {fault}. Open that port."
            return
        ends = min((each.ends for each in x509.certificates_in(read_text(AUTHORITY) or "")), default=None)
        if ends and (days := int((ends - machine.clock.now()) // x509.DAY)) < OVERDUE_AT_DAYS:
            yield f"The cluster's certificate authority ends in {days} days. Give certificates_authority a new one."

    def before_probe(self, run: Run) -> list[Once]:
        from ..._engine.running.steps import Once

        return [Once("The cluster's certificate authority", self._look, run.cluster(self).head)]

    def sent_to(self, run: Run, name: str) -> tuple[Certificates, CertifiedHost]:
        cluster, host = super().sent_to(run, name)
        chain = cluster.authority or run.recall_or(Chain()).text
        return replace(cluster, authority=chain), replace(host, issued=run.recall_or(Issued(), name).text)

    def head_standing(self, run: Run) -> HeadStanding:
        from ..._engine.gate import Consent

        cluster, has = run.cluster(self), run.recall(Chain).text
        if has and cluster.authority not in ("", has) and not (cluster.is_whole_cluster and run.alive == run.began):
            return HeadStanding(
                cluster.head,
                refusal="Refused: certificates_authority is another than the cluster has, and the hosts that this run "
                "does not reach would trust no other. Run it with every host.",
            )
        released = run.recall_or(Consent()).may_take
        hosts = [] if has or cluster.authority else [host for host in run.hosts(self) if host not in released]
        if trusting := [host for host in hosts if self._facts(run, host).trusts_an_authority]:
            return HeadStanding(
                cluster.head,
                refusal=f"Refused: {authority.FOLDER} is gone, and yet {fold(trusting)} trusts that authority. Put the "
                f"folder back from a backup. To make a new one, run once with every host and -e {TAKE_OVER}=true.",
            )
        return HeadStanding()

    def steps(self, run: Run) -> list[Step]:
        from ..._engine.running.converging import refusing_step, stage_step
        from ..._engine.running.steps import Once
        from ..._engine.schedulers import heads_of

        head, schedulers = run.cluster(self).head, [each for each in heads_of(run.inventory) if each in run.families]
        return [
            refusing_step("Look again at the hosts that have a fault", schedulers, self),
            stage_step(self, INSTALL),
            Once("Make the certificate authority", self._make_authority, head, self._lacks_authority),
            stage_step(self, KEYS),
            Once("Issue certificates", self._issue, head, self._unenrolled),
            stage_step(self, TRUST),
        ]

    def _facts(self, run: Run, host: str) -> HostFacts:
        from ..._engine.running.converging import facts_of

        return facts_of(run, self, host, HostFacts) or HostFacts()

    def _look(self, run: Run) -> None:
        self._note(run, run.on(run.cluster(self).head).call(authority.look))

    def _note(self, run: Run, now: AuthorityNow) -> None:
        from ..._engine.running.converging import forget_looks

        run.note(now)
        if Chain(now.chain) != run.find(Chain):
            run.note(Chain(now.chain))
            forget_looks(run, self)

    def _lacks_authority(self, run: Run) -> bool:
        has = run.recall_or(Chain()).text
        return not has or run.cluster(self).authority not in ("", has)

    def _make_authority(self, run: Run) -> None:
        cluster = run.cluster(self)
        if run.find(Chain) is None:
            self._look(run)
        if not self._lacks_authority(run):
            return
        if not run.is_alive(cluster.head):
            run.advise(f"Run site.yml with {cluster.head}, which has yet to become the certificate authority.")
            return
        if not run.dry_run:
            key = run.inventory.variables(self.name, cluster.head)["certificates_authority_key"]
            caller = run.on(cluster.head, {"key": key} if key else {})
            self._note(run, caller.call(authority.keep, cluster.authority))
        change = Change("put in place", "your certificate authority") if cluster.authority else _MADE
        run.record(cluster.head, Outcome([change]))

    def _unenrolled(self, run: Run) -> dict[str, Entry]:
        """Also a host with a good certificate that the head does not know, as after a restore."""
        now, entries = run.recall_or(AuthorityNow()), {}
        for host in run.hosts(self) if now.chain and not run.dry_run else []:
            if (facts := self._facts(run, host)).public_key:
                entry = Entry(facts.public_key, run.host(self, host).names)
                if facts.needs_certificate or now.digests.get(host) != entry.digest:
                    entries[host] = entry
        return entries

    def _issue(self, run: Run) -> None:
        head = run.cluster(self).head
        issued = run.on(head).call(authority.enrol, self._unenrolled(run))
        for host, text in issued.items():
            run.note(Issued(text), host)
        run.record(head, Outcome([Change("issue a certificate for", fold(issued))]))


FAMILY = CertificatesFamily()
