"""A PBS cluster on CycleCloud in one process: both stand-ins, the VMs' daemons, and a clock that does not wait."""

import json
from urllib.parse import unquote

from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.client import CycleCloud
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.transport import Answer, NoAnswerError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.client import Pbs
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.removals import Removals
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.cycle import BatchScaler
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.pbs import PbsBatch
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings

from .cyclecloud import SIZES, Cloud, RefusedError
from .machine import InstantClock, ScriptedRunner, fake_prefix
from .openpbs.commands import PROGRAMS, with_server_down
from .openpbs.server import Server

LOGIN = {
    "url": "https://cloud",
    "username": "u",
    "password": "s3cret",
    "cluster_name": "c",
    "verify_certificates": True,
}


class Wire:
    """Takes the place of HTTP. `fault` is asked at each request, and may say drop, or lose for the reply."""

    def __init__(self, cloud, fault=lambda moment: None):
        self.cloud, self.fault = cloud, fault

    def send(self, path, query=None, body=None):
        if self.fault("before") == "drop":
            raise NoAnswerError("CycleCloud gave no answer.")
        parts, asked = [unquote(part) for part in path.split("/")[1:]], {k: [v] for k, v in (query or {}).items()}
        try:
            answer = Answer(*json.loads(json.dumps(self.cloud.answer("POST" if body else "GET", parts, asked, body))))
        except RefusedError as refusal:
            answer = Answer(refusal.status, {}, str(refusal))
        if self.fault("after") == "lose":
            raise NoAnswerError("CycleCloud gave no answer.")
        return answer


class Burst:
    def __init__(self, folder, arrays, addresses=None, **settings):
        self.folder, self.clock = folder, InstantClock()
        self.cloud = Cloud("c", arrays, "s3cret", addresses, now=self.clock.now)
        self.server = Server("head", lambda name: name)
        self.settings = Settings.of({**LOGIN, "valid_hostnames": ".+", **settings}, "autoscale.json")
        self.fault = lambda moment: None
        # The VMs whose MoM never starts, and for each running job the VM that it really runs on.
        self.broken, self.really_on = set(), {}
        fake_prefix(folder, PROGRAMS)

    def scaler(self):
        """A new process each time."""
        runner = ScriptedRunner(**{name: self._program(name) for name in PROGRAMS})
        pbs, removals = Pbs(runner, Installation(self.folder, self.folder)), Removals(self.folder / "removed.json")
        cloud = CycleCloud(self.settings.connection(), Wire(self.cloud, self.fault))
        batch = PbsBatch(pbs, self.settings, removals, Admission(check_dns=False))
        return BatchScaler(self.settings, cloud, self.clock, self.folder / "timers.json", list, batch)

    def cycles(self, count=1, seconds=20):
        """The actions that were taken."""
        taken = []
        for _cycle in range(count):
            self.pass_time(seconds)
            taken += [(each.kind, each.name) for each in self.scaler().cycle(dry_run=False).actions]
        return taken

    def submit(self, select="1:ncpus=2", user="ann", held=False):
        return self.server.submit(user, ["true"], select=select, held=held)

    def qmgr(self, directives):
        assert PROGRAMS["qmgr"](self.server, ["-a"], directives)[0] == 0

    @property
    def live(self):
        return {name: vm for name, vm in self.cloud.nodes.items() if vm["TargetState"] == "Started"}

    def pass_time(self, seconds=0):
        self.clock.sleep(seconds)
        self.cloud.advance()
        up = {
            vm["Hostname"].lower(): vm
            for vm in self.live.values()
            if vm["Status"] == "Ready" and vm["NodeId"] not in self.broken
        }
        self.server.moms = {name: {"ncpus": str(SIZES[vm["MachineType"]])} for name, vm in up.items()}
        for key, job in self.server.jobs.items():
            # A MoM that does not know the job has it requeued.
            if job.get("node") in up and up[job["node"]]["NodeId"] != self.really_on.get(key):
                del job["node"], self.really_on[key]
        self.server.schedule()
        for key, job in self.server.jobs.items():
            if "node" in job and key not in self.really_on:
                self.really_on[key] = up[job["node"]]["NodeId"]

    def _program(self, name):
        def run(arguments, environment):
            if self.fault("before") == "drop":
                return Reply(*with_server_down(name, "head"))
            reply = Reply(*PROGRAMS[name](self.server, arguments, environment["stdin"]))
            return Reply(*with_server_down(name, "head")) if self.fault("after") == "lose" else reply

        return run
