"""Gives hosts their names, and sees that DNS and CycleCloud agree."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.cyclecloud.replies import Node
from ..._engine.cloud.login import HiddenLogin
from ..._engine.family import Contents, Family, Spec, Stage
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.resources.base import Comparison, Difference, Resource
from ..._engine.resources.files import Block
from ..._engine.running import converging
from ..._engine.running.caller import UnreachableError
from ..._engine.running.run import Changes, Run
from ..._engine.running.steps import Once, Step
from ..._engine.standing import Standing
from ..._host.names import short
from .describe import Awaited, NamedHost, Names, describe_names
from .reconnecting import despite_lost_connections, never_came_back
from .registration import Registration, Wanted

HOSTS_FILE = Stage("hosts_file", "Keep the cluster's names in /etc/hosts")
LOGIN = Stage("cloud_login", "Hide CycleCloud's login from users")
NAME = Stage("name", "Set the name, and wait until DNS has it", "DNS to have its name")


@dataclass(frozen=True)
class HostName(Resource):
    wanted: Wanted
    # /etc/hosts is about to be written, which may mend what is wrong now.
    hosts_file_is_due: bool

    def compare(self, seen: Comparison) -> Difference | None:
        name, registration = self.wanted.name, self._registration(seen)
        try:
            outcome = Outcome.of_module(registration.converge(dry_run=True), Change("set the host name", name))
        except MusterError:
            if not self.hosts_file_is_due:
                raise
            outcome = Outcome([Change("set the host name", name)])
        must_report = self.wanted.report == "always" and registration.jetpack.present
        if not (outcome.changes or registration.dns_fault or must_report):
            return None
        finding = registration.dns_fault or f"It is not registered as {name}"
        return Difference(self, Change("register", "the host name"), finding, outcome.diffs)

    def apply(self, seen: Comparison) -> None:
        self._registration(seen).converge_in_turn(dry_run=False)

    def _registration(self, seen: Comparison) -> Registration:
        return Registration.on_this_host(self.wanted, seen.machine.runner, seen.machine.clock)


class Hostnames(Family[Names, NamedHost]):
    name = role = "hostname"
    after = ()
    stands_alone = False
    cluster_type, host_type = Names, NamedHost
    stage_order = (LOGIN, HOSTS_FILE, NAME)

    def is_used(self, inventory: Inventory) -> bool:
        return True

    def describe(self, inventory: Inventory) -> Spec[Names, NamedHost] | None:
        return describe_names(inventory)

    def stages(self, cluster: Names, host: NamedHost, machine: Machine) -> Iterator[Contents]:
        yield Contents(LOGIN, [HiddenLogin()] if host.hides_login else [])
        # The first line that matches wins, and an installer leaves one that leads the host's name to 127.0.1.1.
        lines = [machine.read(cluster.hosts_block, str)] if host.keeps_hosts_file else []
        blocks = [Block("/etc/hosts", "cluster names", each) for each in lines]
        yield Contents(HOSTS_FILE, blocks)
        if host.register:
            yield Contents(NAME, [HostName(host.register, any(each.compare(Comparison(machine)) for each in blocks))])
        else:
            yield Contents(NAME)

    def add_standing(self, cluster: Names, host: NamedHost, machine: Machine, standing: Standing) -> None:
        standing.wanted_name = host.register.name.partition(".")[0] if host.register else ""

    def steps(self, run: Run) -> list[Step]:
        return [
            converging.stage_step(self, LOGIN),
            converging.stage_step(self, HOSTS_FILE),
            replace(converging.stage_step(self, NAME), take=self._register),
            Once(
                "See that the names have spread",
                self._conclude,
                due=lambda run: not run.dry_run,
                waits_for="CycleCloud",
            ),
        ]

    def _register(self, run: Run, name: str) -> None:
        host, share = run.host(self, name), converging.share_of(run, self, name)
        timeout = int(host.register.wait_timeout) if host.register else 0

        def attempt(seconds: int) -> None:
            own = replace(host, register=host.register and replace(host.register, wait_timeout=seconds))
            converging.apply_stage(run, self, NAME, name, replace(share, host=encode(own)))

        done = despite_lost_connections(attempt, UnreachableError, run.link.reconnect, run.clock, timeout)
        if not done:
            raise UnreachableError(name, never_came_back(timeout))
        if done[1] and not run.dry_run:
            run.record(name, Outcome([Change("register", "the host name")]))

    def _conclude(self, run: Run) -> None:
        by_source: dict[str, dict[str, Awaited]] = {}
        for name in run.hosts(self):
            if awaited := run.host(self, name).awaited:
                by_source.setdefault(awaited.source, {})[name] = awaited
        for source, hosts in by_source.items():
            try:
                run.fail(_await_cyclecloud(run, source, hosts))
            except MusterError as error:
                run.fail(dict.fromkeys(hosts, str(error)))
        if any(run.recall_or(Changes(), name).made for name in run.hosts(self)):
            # One host's new name changes what every other host can resolve.
            for family in (family for family in run.families if family.name != self.name):
                converging.forget_looks(run, family)


def _await_cyclecloud(run: Run, source: str, hosts: Mapping[str, Awaited]) -> dict[str, str]:
    """The faults of the hosts that it knows by another name. Each poll is one request for them all."""
    from ..._engine.cloud.selection import Selection, Waiting, unknown_node

    def lacks(node: Node) -> str:
        wanted = hosts[node.name].hostname
        agrees = short(node.hostname) == short(wanted)
        return "" if agrees else f"is known to CycleCloud as {node.hostname or 'nameless'}, not {wanted}"

    # With the source's own settings, so that the password is in no host's variables.
    cloud = run.link.cloud_of(source)
    listed = cloud.nodes()
    nodes, missing = Selection(list(hosts)).pick(listed)
    late = Waiting(run.clock, max(each.timeout for each in hosts.values())).until(lacks, nodes, cloud.nodes)[1]
    failed = {host: why.replace("raise wait_timeout", "raise hostname_wait_timeout") for host, why in late.items()}
    return failed | {host: unknown_node(host, cloud.connection.cluster, listed) for host in missing}


FAMILY = Hostnames()
