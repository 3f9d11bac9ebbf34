"""Takes a job through its parts as the role `run` does, with no Ansible, on hosts that answer from a table."""

from ansible_collections.muster.hpc.plugins.module_utils._core.codec import decode, encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.calls import Answer, Request
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import HostVariables, Inventory
from ansible_collections.muster.hpc.plugins.module_utils._engine.running import parts
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.job import Asked
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.run import Run
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import Store
from ansible_collections.muster.hpc.plugins.module_utils._families.jobs import all_jobs
from ansible_collections.muster.hpc.plugins.module_utils._families.registry import families

from .machine import InstantClock


class Play:
    """`answers` maps "module.function" or "module.function on host" to a result, a MusterError, or a function of
    the host and the request that gives one. `calls` lists what was called, in the second form.
    """

    def __init__(self, folder, groups, answers):
        self.groups = {"all": list(dict.fromkeys(host for hosts in groups.values() for host in hosts)), **groups}
        self.folder, self.answers, self.clock = folder / "store", dict(answers), InstantClock()
        self.calls, self.requests, self.said, self.failing_tasks = [], {}, [], set()
        self.refusal, self.failed, self.results, self.revealed = "", {}, {}, {}

    def run(self, job, limit=None, check=False, **variables):
        self.asked, self.check, self.variables = Asked(job), check, variables
        self.limit = limit or self.groups["all"]
        Store(self.folder).clear()
        try:
            self._take_parts()
        except MusterError as refusal:
            self.refusal = str(refusal)
        parts.finish(self._job())
        self.results = self._job().results()
        return self

    def send(self, host, request, unseen):
        assert host == self.connected_to
        function = request.function.rpartition(".")[2].replace(":", ".")
        if function == "apart.attend":
            return Answer(encode(self.send(host, decode(Request, request.arguments["request"]), unseen)))
        called = f"{function} on {host}"
        self.calls.append(called)
        self.requests[called] = request
        answer = self.answers[called if called in self.answers else function]
        answer = answer(host, request) if callable(answer) else answer
        if isinstance(answer, MusterError):
            raise answer
        return Answer(encode(answer), clock=self.clock.now())

    def say(self, text):
        self.said.append(text)

    def conclude(self, lines):
        self.summary = "\n".join(lines)

    def hosts_in_limit(self):
        return self.limit

    def _job(self, connected_to=""):
        """Each task has its own."""
        self.connected_to, store = connected_to, Store(self.folder)
        in_play = [host for host in self.limit if host not in self.failed]
        inventory = Inventory(
            self.groups, lambda name: HostVariables(name, self.variables), in_play, store.attach, families(), self.check
        )
        run = Run(inventory, store, self, self.clock, in_play, self.revealed)
        return all_jobs()[self.asked.job](run, self.asked)

    def _take_parts(self):
        loops = parts.describe(self._job()).loops
        for item in loops["heads"]:
            parts.ask_head(self._job(item.host), item.at)
        self._on_each(self.limit, parts.probe)
        planned = [parts.plan(self._job(item.host), item.at) for item in loops["plan"]]
        shared = [parts.take_shared(self._job(item.host), item.at) for item in planned[-1].loops["shared"]]
        parts.stop_if_refused(self._job())
        for item in shared[-1].loops["left"]:
            if item.tasks == "each_host.yml":
                self._take_on_hosts(item, self.limit)
            elif item.tasks == "turns.yml":
                self._take_turns(item)
            elif item.tasks == "secret.yml":
                self.revealed = self._take_once(item).get("secrets", {})
            else:
                self._take_once(item)

    def _take_once(self, item):
        job = self._job(item.host)
        parts.take_once(job, item.at)
        return job.run.returned

    def _take_on_hosts(self, item, hosts):
        self._on_each(hosts, lambda job, host: parts.take_on_host(job, item.at, host))

    def _take_turns(self, item):
        while True:
            turn = self._take_once(item)["turn"]
            self.calls += [f"the admin's tasks on {host}" for host in turn["hosts"]]
            self.failed |= {host: "its task failed" for host in turn["hosts"] if host in self.failing_tasks}
            self._take_on_hosts(item, turn["hosts"])
            if not turn["waiting"]:
                return

    def _on_each(self, hosts, take):
        for host in [host for host in hosts if host not in self.failed]:
            try:
                take(self._job(host), host)
            except MusterError as fault:
                self.failed[host] = str(fault)
