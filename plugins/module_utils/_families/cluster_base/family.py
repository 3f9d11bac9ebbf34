"""The machines below any scheduler: open ports for all, and for the group cluster_base users, /home, time and names."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from ..._core.errors import MusterError, some_of
from ..._engine.family import Contents, Family, Spec
from ..._engine.inventory import Inventory
from ..._engine.machine import Attachment, Machine
from ..._engine.resources.base import Resource
from ..._engine.running import converging
from ..._engine.running.caller import UnreachableError
from ..._engine.running.run import Run
from ..._engine.running.steps import Once, Step
from ..._engine.standing import Standing
from . import home, people
from .admitting import Admission
from .describe import MachinesInventory
from .ids import find_ids
from .spec import BaseFacts, BaseHost, Machines, People
from .stages import DAEMONS, INSTALL, MOUNTS, PEOPLE, MachinePlan, own_user


@dataclass(frozen=True)
class FoundIds:
    ids: Attachment | None = None


class ClusterBase(Family[Machines, BaseHost]):
    name = role = "cluster_base"
    groups = ("cluster_base", "cluster_storage")
    after = ("hostname",)
    cluster_type, host_type = Machines, BaseHost
    stage_order = (INSTALL, DAEMONS, MOUNTS, PEOPLE)

    def is_used(self, inventory: Inventory) -> bool:
        """Every family's machines have their ports opened here."""
        return True

    def describe(self, inventory: Inventory) -> Spec[Machines, BaseHost] | None:
        return MachinesInventory(inventory).describe()

    def stages(self, cluster: Machines, host: BaseHost, machine: Machine) -> Iterator[Contents]:
        return iter(MachinePlan(cluster, host, machine).contents())

    def add_standing(self, cluster: Machines, host: BaseHost, machine: Machine, standing: Standing) -> None:
        if not host.people or machine.departed.wholly:
            return
        users = machine.read(host.people, People).users
        standing.lacks.extend(people.lack(shell, names) for shell, names in people.missing_shells(users).items())
        if (removal := people.removal(users, own_user(machine))).going:
            standing.removals.append(removal)

    def roster(self, cluster: Machines, host: BaseHost, machine: Machine) -> Sequence[Resource]:
        admission = Admission(cluster, host, machine)
        serves = host.is_storage and home.is_exported()
        export = home.export(admission.members, admission.former_members) if serves else ()
        return [*admission.firewall_commands(), *export]

    def leaving(self, cluster: Machines, host: BaseHost, machine: Machine) -> Sequence[Resource]:
        unmount = home.unmount() if machine.departed.wholly and home.has_our_mount() else ()
        return [*unmount, *Admission(cluster, host, machine).firewall_commands()]

    def returning(self, cluster: Machines, host: BaseHost, machine: Machine) -> Sequence[Resource]:
        return home.mount(host) if host.storage and home.has_our_mount() else []

    def before_probe(self, run: Run) -> list[Once]:
        host = run.cluster(self).id_host
        return [Once("The users' ids", self._find_ids, host)] if host else []

    def sent_to(self, run: Run, name: str) -> tuple[Machines, BaseHost]:
        cluster, host = super().sent_to(run, name)
        return replace(cluster, found_ids=run.recall_or(FoundIds()).ids), host

    def _find_ids(self, run: Run) -> None:
        cluster = run.cluster(self)
        # The other hosts can go on without it, unless they lack a user.
        with suppress(UnreachableError):
            if cluster.declared_ids:
                run.note(FoundIds(run.store.attach(run.on(cluster.id_host).call(find_ids, cluster.declared_ids))))

    def steps(self, run: Run) -> list[Step]:
        return [
            converging.look_step(self, "Look at the machines again, now that they have their names"),
            Once("See that every machine can go on", self._check_all),
            replace(converging.stage_step(self, INSTALL), take=self._install),
            replace(converging.stage_step(self, DAEMONS), take=self._serve),
            converging.stage_step(self, MOUNTS),
            converging.stage_step(self, PEOPLE),
        ]

    def _facts(self, run: Run, host: str) -> BaseFacts:
        return converging.facts_of(run, self, host, BaseFacts) or BaseFacts()

    def _check_all(self, run: Run) -> None:
        """Ids and /home must agree everywhere, so one host's fault stops them all."""
        storage, faults = run.cluster(self).storage_host, []
        for host in run.hosts(self):
            if fault := converging.latest_look(run, self, host).fault:
                faults.append(fault if host in fault else f"{host}: {fault}")
            elif not run.is_alive(storage) and (fault := self._facts(run, host).storage_fault):
                faults.append(
                    f"{host} cannot mount /home: {storage} is down or not in this run, and its NFS port says "
                    f"{fault}. Run site.yml with that host."
                )
        if faults:
            raise MusterError(f"{some_of(faults, 5, ' ')} Nothing was changed.")

    def _install(self, run: Run, host: str) -> None:
        gets_driver = self._facts(run, host).gets_nvidia_driver
        converging.stage_step(self, INSTALL).take(run, host)
        if gets_driver and not run.dry_run:
            run.advise("Reboot {hosts} to load NVIDIA's driver, and run site.yml again to find the GPUs.", host)

    def _serve(self, run: Run, host: str) -> None:
        converging.stage_step(self, DAEMONS).take(run, host)
        # The home of Ansible's own user may have moved.
        if any(each.changes for each in run.outcomes) and not run.dry_run:
            run.link.reconnect()


FAMILY = ClusterBase()
