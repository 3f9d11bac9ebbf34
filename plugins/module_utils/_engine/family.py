"""The contract of a family: one thing that a cluster can have."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from .._core.records import dataclass
from .inventory import Inventory
from .machine import Machine
from .needs import NodeNeeds
from .resources.base import Resource
from .standing import HeadStanding, Standing

if TYPE_CHECKING:
    from .running.job import Job
    from .running.run import Run
    from .running.steps import Once, Step
    from .visit import Look

Cluster = TypeVar("Cluster")
Host = TypeVar("Host")


@dataclass(frozen=True)
class Spec(Generic[Cluster, Host]):
    """What the inventory asks of a family. A host is sent `cluster` and its own part, so neither may grow with it."""

    cluster: Cluster
    hosts: Mapping[str, Host]  # those in the run
    # Dataclasses for the family's own steps, which find them with Run.recall. No host is sent them unasked.
    notes: Sequence[object] = ()
    # A scheduler's: each node's host, also outside the run.
    nodes: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Stage:
    """Each stage is applied on all hosts before the next is on any."""

    name: str
    title: str
    waits_for: str = "its services to answer"
    # The later stages cannot be worked out until this one is applied.
    comes_first: bool = False


LEAVE = Stage("leave", "Take back what removed nodes hold", "its services to stop")


def install_stage(title: str) -> Stage:
    return Stage("install", title, "the package manager", comes_first=True)


@dataclass(frozen=True)
class Contents:
    """What one host should have in one stage."""

    stage: Stage
    resources: Sequence[Resource] = field(default_factory=list)
    # A dataclass of what was found on the way. The family's steps get the last one, with Run.facts.
    facts: object = None


class Family(Generic[Cluster, Host]):
    """Only `describe` and `stages` must be written. Each method says where it runs."""

    name: str  # of its folder, and its tag
    role: str = ""  # builds this family alone. Its argument spec is a link to the folder's
    groups: tuple[str, ...] = ()
    after: tuple[str, ...] = ("cluster_base",)
    secrets: tuple[str, ...] = ()  # the variables that no Spec may hold
    stands_alone = True  # False if it is only an addition to another family
    cluster_type: type[Cluster]
    host_type: type[Host]
    stage_order: tuple[Stage, ...]

    @property
    def machine_groups(self) -> tuple[str, ...]:
        """The groups whose hosts are machines of the cluster, and are let through its firewalls."""
        return self.groups

    def is_used(self, inventory: Inventory) -> bool:
        return any(map(inventory.group, self.groups))

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        """Control node. Each is a group, and a TCP port or a range such as 15001-15004 that its hosts open."""
        return ()

    def outside_peers(self, inventory: Inventory) -> Iterable[str]:
        """Control node. The names of hosts that are in no inventory, and must pass the firewalls too."""
        return ()

    def serves_tls(self, inventory: Inventory) -> Iterable[tuple[str, str]]:
        """Control node. Each host that needs a certificate, with a further name or address for it, or empty text."""
        return ()

    def needs(self, inventory: Inventory, name: str) -> NodeNeeds:
        """Control node. What that compute node must have of this family before it takes a job."""
        return NodeNeeds()

    def describe(self, inventory: Inventory) -> Spec[Cluster, Host] | None:
        """Control node. Checks the family's variables. None if there is nothing to do."""
        raise NotImplementedError

    def stages(self, cluster: Cluster, host: Host, machine: Machine) -> Iterator[Contents]:
        """Host, read only. In `stage_order`. It is not resumed after a stage that `comes_first` and is due."""
        raise NotImplementedError

    def add_standing(self, cluster: Cluster, host: Host, machine: Machine, standing: Standing) -> None:
        """Host, read only. Whose it is and what the run would take away, for the plan to refuse."""

    def leaving(self, cluster: Cluster, host: Host, machine: Machine) -> Sequence[Resource]:
        """Host, read only. What a removed node gives up. One that has left `wholly` has this in place of `stages`."""
        return ()

    def returning(self, cluster: Cluster, host: Host, machine: Machine) -> Sequence[Resource]:
        """Host, read only. Of `stages`, what a removed node needs back as soon as it is resumed."""
        return ()

    def roster(self, cluster: Cluster, host: Host, machine: Machine) -> Sequence[Resource]:
        """Host, read only. Of `stages`, what lists the cluster's hosts, and so changes when one leaves or returns."""
        return ()

    def findings(self, cluster: Cluster, host: Host, machine: Machine, facts: Any) -> Iterable[str]:
        """Host, read only. What doctor says beside the stages' differences."""
        return ()

    def before_probe(self, run: Run) -> list[Once]:
        """Control node. Read-only steps on its heads, whose answers the hosts or the plan need."""
        return []

    def sent_to(self, run: Run, name: str) -> tuple[Cluster, Host]:
        """Control node. What one host is sent."""
        return run.cluster(self), run.host(self, name)

    def secrets_for(self, run: Run, name: str, stage: Stage) -> Mapping[str, str]:
        """Control node. What that host finds in Machine.secrets while the stage is applied."""
        return {}

    def check_look(self, run: Run, name: str, look: Look) -> None:
        """Control node. Raises if the host's answer shows that it cannot go on."""

    def after_probe(self, run: Run) -> list[Once]:
        """Control node. Read-only steps on its heads that need the hosts' answers, and that `head_standing` needs."""
        return []

    def head_standing(self, run: Run) -> HeadStanding:
        """Control node. What its head has to say to the plan."""
        return HeadStanding()

    def steps(self, run: Run) -> list[Step]:
        """Control node. The order of its work, once the plan has passed. It may read only `run.cluster`."""
        from .running.converging import stage_step

        return [stage_step(self, stage) for stage in self.stage_order]

    def before_examination(self, run: Run) -> list[Once]:
        """Control node. For doctor, in place of `before_probe`."""
        return self.before_probe(run)

    def after_examination(self, run: Run) -> list[Once]:
        """Control node. For doctor: the checks that need every host's answer."""
        return []

    def jobs(self) -> Mapping[str, type[Job]]:
        """Control node. Its day-two jobs, by the names of their playbooks."""
        return {}


AnyFamily = Family[Any, Any]
