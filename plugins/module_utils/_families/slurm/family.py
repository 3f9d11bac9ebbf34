"""Slurm. A compute node needs little of this family, so the rest is imported where it is used."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..._core.codec import decode
from ..._engine.family import Contents, Spec, Stage
from ..._engine.inventory import FamilyVariables, HostVariables, Inventory
from ..._engine.lifecycle import Scheduler
from ..._engine.machine import Machine
from ..._engine.needs import NodeNeeds
from ..._engine.resources.base import Resource
from ..._engine.schedulers import ImageResources, Location, NodeOrder, SchedulerFamily
from ..._engine.standing import HeadStanding, Standing
from ..._engine.visit import Look
from ..._host.network import short_hostname
from . import programs
from .allegiance import check_controller_keeps_name, slurm_allegiance
from .host import GROUPS, SlurmHost
from .inspection import BASE, DAEMONS_STAGE, INSTALL, slurm_stages
from .live import Live
from .preflight import check_clock
from .spec import HostSpec, NodeNow, SlurmCluster, SlurmLocation, Survey
from .stages import leaving

if TYPE_CHECKING:
    from ..._engine.rota import Rota
    from ..._engine.running.job import Job
    from ..._engine.running.run import Run
    from ..._engine.running.steps import Once, Step


class Slurm(SchedulerFamily[SlurmCluster, HostSpec]):
    name, role, title = "slurm", "slurm_install", "Slurm"
    groups, head_group, compute_group = GROUPS, "slurm_controller", "slurm_compute"
    # Slurm's configuration names the autoscaler's hooks.
    after = ("cluster_base", "certificates", "autoscale")
    secrets = ("slurm_munge_key", "slurm_jwt_key", "slurm_database_password")
    node_service = "slurmd"
    plans_removals = True
    if_not_reached = "{nodes} may still have the munge key. Unless it is wiped, run the playbook rotate_keys."
    cluster_type, host_type = SlurmCluster, HostSpec
    stage_order = (INSTALL, BASE, DAEMONS_STAGE)

    def is_used(self, inventory: Inventory) -> bool:
        """An inventory that has no cluster of any kind is taken for a Slurm cluster that lacks its groups."""
        others = [group for family in inventory.families if family.stands_alone for group in family.groups]
        return super().is_used(inventory) or not any(map(inventory.group, others))

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        from .variables import ports

        return ports(inventory)

    def serves_tls(self, inventory: Inventory) -> Iterator[tuple[str, str]]:
        from .variables import rest_endpoint, rest_hosts

        for name in rest_hosts(inventory):
            listen, uses_tls = rest_endpoint(inventory, name)
            if uses_tls:
                yield name, listen.rpartition(":")[0].strip("[]")

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        paths = inventory.variables(self.name, name)["slurm_required_mounts"]
        return NodeNeeds(mounts=[path.rstrip("/") for path in paths])

    def describe(self, inventory: Inventory) -> Spec[SlurmCluster, HostSpec]:
        from .describe import SlurmInventory

        return SlurmInventory(inventory).describe()

    def before_probe(self, run: Run) -> list[Once]:
        from .building import Building

        return [Building(self, run).look_step(with_preview=True)]

    def sent_to(self, run: Run, name: str) -> tuple[SlurmCluster, HostSpec]:
        cluster, host = super().sent_to(run, name)
        return replace(cluster, survey=run.recall(Survey)), replace(host, now=run.recall_or(NodeNow(), name))

    def add_standing(self, cluster: SlurmCluster, host: HostSpec, machine: Machine, standing: Standing) -> None:
        from ..._drivers.slurm.installation import Installation

        member, live = SlurmHost.of(cluster.shared, host.own), live_for(cluster, host)
        conf_dir = Installation(machine.runner, member.prefix, member.conf_dir).conf_dir
        found = standing.allegiances[self.name] = slurm_allegiance(
            member, live, conf_dir, host.now.jobs, machine.systemd
        )
        if found.joined:
            # A host that lacks one which the cluster has already, or that has yet to join, fails alone at its turn.
            new = [program for program in member.programs if program in cluster.survey.new_programs]
            standing.lacks += [programs.lack(each, member.programs[each]) for each in programs.missing(new, conf_dir)]
        if found.joined and member.has("database"):
            from . import database

            database.check_same_database(conf_dir, host.dbd_conf)
            standing.removals.append(database.removed_settings(conf_dir, host.dbd_conf))
        check_controller_keeps_name(short_hostname(), standing.wanted_name, live)

    def stages(self, cluster: SlurmCluster, host: HostSpec, machine: Machine) -> Iterator[Contents]:
        member, live = SlurmHost.of(cluster.shared, host.own), live_for(cluster, host)
        may_need_copies = not member.has("primary") and (member.parts != ["compute"] or not member.configless)
        if cluster.survey.files and may_need_copies:
            live = replace(live, files=machine.read(cluster.survey.files, dict[str, str]))
        if not cluster.controller_resolves:
            member = replace(member, controller_addresses=[])
        return slurm_stages(member, live, machine)

    def leaving(self, cluster: SlurmCluster, host: HostSpec, machine: Machine) -> Sequence[Resource]:
        if self.name not in machine.departed.groups:
            return []
        conf_dir = host.location.open(machine).installation.conf_dir
        return leaving(SlurmHost.of(cluster.shared, host.own), str(conf_dir))

    def roster(self, cluster: SlurmCluster, host: HostSpec, machine: Machine) -> Sequence[Resource]:
        from .copies import refreshed_copies

        # A slurmctld or slurmd on a copy would need a restart, which is site.yml's to do.
        if host.own.has("primary", "backup", "compute") or not cluster.survey.files:
            return []
        conf_dir = host.location.open(machine).installation.conf_dir
        return refreshed_copies(conf_dir, machine.read(cluster.survey.files, dict[str, str]))

    def note_removals(self, run: Run) -> None:
        from .building import Building

        Building(self, run, new_keys=True).look()

    def check_look(self, run: Run, name: str, look: Look) -> None:
        from ..._engine.running.converging import Looks
        from .notes import PrimaryClock, check_has_cluster

        cluster = run.cluster(self)
        check_has_cluster(run, cluster, name)
        check_clock(name, cluster.primary, run.recall(Looks, name).clock_offset, run.recall(PrimaryClock).offset)

    def after_probe(self, run: Run) -> list[Once]:
        from .building import Building

        return [Building(self, run).plan_step()]

    def head_standing(self, run: Run) -> HeadStanding:
        from .notes import Objections

        objections, is_built = run.recall(Objections), run.recall(Survey).live.slurm_conf_digest
        return HeadStanding(
            run.cluster(self).primary,
            way_back="Mount its state folder, or run the playbook restore.",
            lacks="" if is_built else "has no record of a Slurm cluster",
            removals=objections.removals,
            refusal=objections.refusal,
        )

    def steps(self, run: Run) -> list[Step]:
        from .building import Building

        building = Building(self, run)
        return [*building.preparing_steps(), *building.running_steps()]

    def secrets_for(self, run: Run, name: str, stage: Stage) -> Mapping[str, str]:
        """Whoever has the JWT key can make a token for any user, so only the hosts that check tokens get it."""
        names = ["munge", "jwt"] if run.host(self, name).own.has("primary", "backup", "database") else ["munge"]
        return {key: value for key, value in run.revealed.items() if key in names and stage == BASE}

    def before_examination(self, run: Run) -> list[Once]:
        from .care.examining import Examining

        return Examining(self, run).before_hosts()

    def findings(self, cluster: SlurmCluster, host: HostSpec, machine: Machine, facts: Any) -> Iterable[str]:
        from .care.doctor import examine_host

        return examine_host(cluster, host, machine, facts)

    def after_examination(self, run: Run) -> list[Once]:
        from .care.examining import Examining

        return Examining(self, run).after_hosts()

    def jobs(self) -> Mapping[str, type[Job]]:
        from .care.jobs import JOBS

        return JOBS

    def rota(self, run: Run) -> Rota:
        from .care.rolling import SlurmRota

        return SlurmRota(self, run)

    def node_name(self, variables: HostVariables) -> str:
        from .variables import node_name

        return node_name(variables)

    def names_of_node(self, variables: HostVariables) -> list[str]:
        return [self.node_name(variables)]

    def location(self, variables: HostVariables) -> Location:
        from .variables import location_of

        return vars(location_of(variables))

    def order_options(self, variables: HostVariables) -> dict[str, Any]:
        from .foreseeing import consent_of

        return consent_of(FamilyVariables(variables, self.name))

    def plan_removal(self, run: Run, on: str, order: NodeOrder) -> NodeOrder:
        from .foreseeing import plan_removal

        return plan_removal(run, on, order)

    def nodes(self, machine: Machine, order: NodeOrder) -> Scheduler:
        from .nodes import SlurmNodes
        from .plan import Terms

        return SlurmNodes(SlurmLocation(**order.location).open(machine), terms=Terms.of(order.options))

    def describe_image(self, inventory: Inventory, name: str) -> SlurmHost:
        from .describe import SlurmInventory

        return SlurmInventory(inventory).describe_image(name)

    def image_resources(
        self, image: Any, machine: Machine, head_ids: Sequence[int], head_version: str
    ) -> ImageResources:
        from .imaging import image_resources

        return image_resources(decode(SlurmHost, image), Live(version=head_version, slurm_ids=list(head_ids)), machine)

    def boot(self, image: Any, name: str, machine: Machine, ask_head: Callable[[Mapping[str, Any]], Any]) -> None:
        from .imaging import boot

        boot(image, name, machine, ask_head)


def live_for(cluster: SlurmCluster, host: HostSpec) -> Live:
    """The cluster as it is, with this host as its only node."""
    node, now = host.own.node_name, host.now
    return replace(
        cluster.survey.live,
        nodes=node if now.is_defined else "",
        removed=node if now.is_removed else "",
        devices={node: now.devices},
    )


FAMILY = Slurm()
