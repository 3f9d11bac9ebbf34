"""Two families and some calls that touch only a folder of the test's, and the hosts that serve them."""

import getpass
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from ansible_collections.muster.hpc.plugins.module_utils._core.codec import decode, encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine import calls
from ansible_collections.muster.hpc.plugins.module_utils._engine.family import Contents, Family, Spec, Stage
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Attachment, Machine
from ansible_collections.muster.hpc.plugins.module_utils._engine.resources.files import File

# A host looks for what a Request names inside the library.
sys.modules[calls.__name__.replace("_engine.calls", __name__)] = sys.modules[__name__]


@dataclass(frozen=True)
class Wording:
    text: Attachment


@dataclass(frozen=True)
class Place:
    path: str
    fault: str
    refusal: str


class Motd(Family):
    name, groups, after = "motd", ("all",), ()
    cluster_type, host_type = Wording, Place
    stage_order = (Stage("write", "Write the motd"),)

    def describe(self, inventory):
        hosts = {}
        for host in map(inventory.variables_of, inventory.in_run):
            path = f"{host.get('folder')}/{host.name}/{self.name}"
            hosts[host.name] = Place(path, host.get(f"{self.name}_fault", ""), host.get(f"{self.name}_refusal", ""))
        return Spec(Wording(inventory.attach("Welcome\n")), hosts)

    def add_standing(self, cluster, host, machine, standing):
        if host.refusal:
            raise MusterError(host.refusal)

    def stages(self, cluster, host, machine):
        if host.fault:
            raise MusterError(host.fault)
        yield Contents(self.stage_order[0], [File(host.path, machine.read(cluster.text, str), getpass.getuser())])


class Issue(Motd):
    name, stage_order = "issue", (Stage("write", "Write the issue"),)


def joined(machine: Machine, parts: list[Attachment]) -> str:
    return " ".join(machine.read(each, str) for each in parts)


def log_in(machine: Machine) -> None:
    raise MusterError(f"The server turned {machine.secrets['password']} down.")


def open_a_private_file(machine: Machine) -> None:
    raise PermissionError(13, "Permission denied", "/etc/shadow")


class ServingHosts:
    """Each runs the library's own `serve`, and keeps its attachments in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder

    def __call__(self, host, request):
        attachments = self.folder / host / "attachments"
        attachments.mkdir(parents=True, exist_ok=True)
        answer = calls.serve(json.dumps(encode(request)), Path("/nonexistent"), attachments)
        return decode(calls.Answer, json.loads(answer))
