"""A whole family, which a test adds to a copy of the collection: a greeting, and a port for it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ..._engine.family import Contents, Family, Spec, Stage
from ..._engine.inventory import Inventory
from ..._engine.machine import Machine
from ..._engine.resources.files import File

GREETING = Stage("greeting", "Write the greeting")


@dataclass(frozen=True)
class Greeting:
    text: str


class Motd(Family[str, Greeting]):
    name = "motd"
    groups = ("motd",)
    cluster_type, host_type = str, Greeting
    stage_order = (GREETING,)

    def ports(self, inventory: Inventory) -> Iterable[tuple[str, object]]:
        return [("motd", 1717)]

    def describe(self, inventory: Inventory) -> Spec[str, Greeting]:
        hosts = inventory.checked(self.name, inventory.group("motd"))
        return Spec("/etc/greeting", {host.name: Greeting(host["motd_text"]) for host in hosts})

    def stages(self, cluster: str, host: Greeting, machine: Machine) -> Iterator[Contents]:
        yield Contents(GREETING, [File(cluster, f"{host.text}\n")])


FAMILY = Motd()
