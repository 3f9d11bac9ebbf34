"""OpenPBS."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field, replace
from typing import TYPE_CHECKING, Any

from ..._core.codec import encode
from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation
from ..._engine.allegiance import Allegiance
from ..._engine.family import Contents, Spec, Stage, install_stage
from ..._engine.inventory import FamilyVariables, HostVariables, Inventory
from ..._engine.joining.admission import Admission, settings_by_node
from ..._engine.joining.granted import Granted
from ..._engine.joining.removals import Removals
from ..._engine.lifecycle import Scheduler
from ..._engine.machine import Machine
from ..._engine.outcome import Change, Outcome
from ..._engine.resources.base import RUN_SITE, Resource
from ..._engine.schedulers import Location, NodeOrder
from ..._host.names import compile_patterns
from ..joining import JoiningCluster, JoiningFacts, JoiningFamily
from . import output, stages
from .allegiance import pbs_allegiance
from .configuration import Configuration, configure
from .nodes import PbsNodes
from .server import prepare_server
from .spec import PbsHost, settings_of

if TYPE_CHECKING:
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Step

_LOGIN_GROUP = "pbs_login"
_SHARE_HOME = "Share /home, as the group cluster_base does, or list what is shared in pbs_shared_folders."


@dataclass(frozen=True)
class PbsFacts(JoiningFacts):
    loses_output: bool = False
    volumes: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class HeadVolumes:
    by_folder: dict[str, str] = field(default_factory=dict)


class OpenPbs(JoiningFamily[PbsHost]):
    name, role, title = "pbs", "pbs_join", "PBS"
    head_group, compute_group = "pbs_server", "pbs_compute"
    groups = (head_group, compute_group, _LOGIN_GROUP)
    node_service = "pbs"
    care = "_families.pbs.care:PbsCare"
    way_back = "Mount its PBS_HOME, or run the playbook restore."
    host_type = PbsHost
    stage_order = (install_stage("Install PBS"), Stage("daemons", "Configure PBS, and run its daemons"))

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        return [("pbs_server", "15001-15004"), ("pbs_server", 17001), ("pbs_compute", "15002-15003")]

    def location(self, variables: HostVariables) -> Location:
        return {"prefix": FamilyVariables(variables, self.name)["pbs_prefix"]}

    def describe_host(self, host: FamilyVariables, head_name: str, is_head: bool, is_node: bool) -> PbsHost:
        return PbsHost(host.name, head_name, is_head, is_node, own=settings_of(host, is_head))

    def describe(self, inventory: Inventory) -> Spec[JoiningCluster, PbsHost]:
        spec, logins = super().describe(inventory), inventory.group(_LOGIN_GROUP)
        variables = inventory.variables(self.name, spec.cluster.head)
        is_node = variables.name in inventory.group(self.compute_group)
        head = self.describe_host(variables, self.node_name(variables.variables), True, is_node)
        head = replace(head, logins=sorted(self.node_name(inventory.variables_of(name)) for name in logins))
        hosts = dict(spec.hosts)
        if head.name in hosts:
            hosts[head.name] = replace(hosts[head.name], logins=head.logins)
        for host in inventory.checked(self.name, (name for name in logins if name in inventory.in_run)):
            hosts.setdefault(host.name, self.describe_host(host, head.head_name, is_head=False, is_node=False))
        # In check mode the join must know the queues that the run would have made.
        location = {**spec.cluster.location, "queues": sorted(head.own.queues or ())}
        return replace(spec, cluster=replace(spec.cluster, head_settings=encode(head), location=location), hosts=hosts)

    def sent_to(self, run: Run, name: str) -> tuple[JoiningCluster, PbsHost]:
        cluster, host = super().sent_to(run, name)
        volumes = run.find(HeadVolumes)
        return cluster, replace(host, head_volumes=volumes.by_folder) if volumes else host

    def stages(self, cluster: JoiningCluster, host: PbsHost, machine: Machine) -> Iterator[Contents]:
        facts = PbsFacts(1, volumes=output.volumes())
        for contents in super().stages(cluster, host, machine):
            facts = replace(facts, **vars(contents.facts)) if contents.facts else facts
            yield replace(contents, facts=replace(facts, loses_output=stages.loses_output(host, contents.resources)))

    def steps(self, run: Run) -> list[Step]:
        from ..._engine.running.steps import Once

        return [
            Once("Find the volumes that PBS's hosts share", self._compare_volumes),
            *super().steps(run),
            Once("See that PBS can deliver the jobs' output", self._check_output),
        ]

    def _compare_volumes(self, run: Run) -> None:
        """Containers share a folder without a network mount, which a node cannot tell by itself."""
        from ..._engine.running.converging import facts_of, forget_looks_at

        head = run.cluster(self).head
        if not (heads := facts_of(run, self, head, PbsFacts)):
            return
        run.note(HeadVolumes(heads.volumes))
        for name in run.hosts(self):
            own = facts_of(run, self, name, PbsFacts)
            if name != head and own and own.volumes.items() & heads.volumes.items():
                forget_looks_at(run, name)

    def _check_output(self, run: Run) -> None:
        from ..._engine.running.converging import facts_of

        facts = {name: facts_of(run, self, name, PbsFacts) for name in run.hosts(self)}
        if apart := [name for name, each in facts.items() if each and each.loses_output]:
            run.warn(
                f"/home is not shared on {fold(apart)}, so the output of a job that is submitted from there arrives "
                f"only if its user can scp without a password. Otherwise it stays in PBS's undelivered/. {_SHARE_HOME}"
            )

    def findings(self, cluster: JoiningCluster, host: PbsHost, machine: Machine, facts: Any) -> Iterator[str]:
        found = Installation.find(host.own.prefix)
        undelivered = found.private("mom").with_name("undelivered")
        if facts and facts.loses_output and any(undelivered.glob("*")):
            yield f"Jobs' output was not delivered, and lies in {undelivered}. {_SHARE_HOME}"
        if host.is_head and found.pid_of("server"):
            due = Configuration(Pbs(machine.runner, found), host, Granted.of(self.name))
            due.check()
            yield from (f"A run would {each.verb} {each.subject}. {RUN_SITE}" for each in due.outcome().changes)

    def node_options(self, host: FamilyVariables) -> dict[str, Any]:
        group = host.variables.get("cyclecloud_placement_group")
        placement = {"group_id": group} if group else {}
        return {"resources": {**placement, **host["pbs_node_resources"]}, "queue": host["pbs_queue"]}

    def install_resources(self, host: PbsHost, machine: Machine) -> Sequence[Resource]:
        return stages.install_stage(host, machine.distribution)

    def daemon_resources(self, host: PbsHost, machine: Machine) -> Sequence[Resource]:
        return stages.daemons_stage(host, Installation.find(host.own.prefix), machine.runner)

    def allegiance(self, host: PbsHost, machine: Machine) -> Allegiance:
        return pbs_allegiance(host, machine.runner)

    def can_preview(self, host: PbsHost, machine: Machine) -> bool:
        try:
            Pbs(machine.runner, Installation.find(host.own.prefix)).settings()
        except MusterError:
            return False
        return True

    def prepare_head(self, host: PbsHost, machine: Machine) -> Outcome:
        pbs = Pbs(machine.runner, Installation.find(host.own.prefix))
        lock = Removals.of(self.name).lock
        result = prepare_server(pbs, vars(host.own), lock, machine.dry_run)
        first = Outcome.of_module(result, Change("set", "the PBS server's resources and placement"))
        rest = configure(pbs, host, Granted.of(self.name), lock, machine.dry_run)
        return Outcome(first.changes + rest.changes, first.diffs + rest.diffs, first.warnings + rest.warnings)

    def nodes(self, machine: Machine, order: NodeOrder) -> Scheduler:
        pbs = Pbs(machine.runner, Installation.find(order.location["prefix"]))
        settings = settings_by_node(dict.fromkeys(("resources", "queue")), order.per_node, "resources")
        admission = Admission(compile_patterns(order.valid_hostnames), order.check_dns)
        return PbsNodes(
            pbs,
            settings,
            admission,
            Removals.of(self.name),
            order.wanted.state,
            just_started=not machine.dry_run,
            coming_queues=order.location.get("queues", ()) if machine.dry_run else (),
        )


FAMILY = OpenPbs()
