"""The role `run` and its action without Ansible: the same parts in the same order, over a Link of the test's."""

from contextlib import suppress

from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._engine.jobs.site import Site
from ansible_collections.muster.hpc.plugins.module_utils._engine.running import parts
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.job import Asked
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.run import Run
from ansible_collections.muster.hpc.plugins.module_utils._engine.running.store import Store

from stand_ins.machine import InstantClock


class Link:
    """`answer` is a function of a host and a Request."""

    def __init__(self, answer=None):
        self.answer, self.sent, self.said, self.summary = answer, [], [], []

    def send(self, host, request, unseen):
        self.sent.append((host, request, unseen))
        return self.answer(host, request)

    def reconnect(self):
        return True

    def say(self, text):
        self.said.append(text)

    def conclude(self, lines):
        self.summary = lines


class _AllFailedError(Exception):
    pass


class Play:
    def __init__(self, folder, inventory, link, job=Site, **asked):
        self.store, self.inventory, self.link, self._folder = Store(folder), inventory, link, folder
        self.store.clear()
        inventory.attach = self.store.attach
        self.in_play, self._kind, self._asked, self._revealed = list(inventory.in_run), job, Asked("site", **asked), {}
        # The titles of the loops' turns and of the steps' own tasks, and each failed task's host and message.
        self.turns, self.tasks, self.failures = [], [], []

    def job(self):
        """As each task makes it anew."""
        in_play = dict.fromkeys(self.in_play).keys()
        run = Run(self.inventory, Store(self._folder), self.link, InstantClock(), in_play, self._revealed)
        return self._kind(run, self._asked)

    def look_at_the_heads(self):
        described = self._once(parts.describe).loops
        self._loop(parts.ask_head, described["heads"])
        return described["plan"]

    def to_its_end(self):
        with suppress(_AllFailedError):
            plan = self.look_at_the_heads()
            self._on_each_host(parts.probe)
            left = self._loop(parts.take_shared, self._loop(parts.plan, plan)["shared"])["left"]
            self._once(parts.stop_if_refused)
            for item in left:
                self.tasks.append(item.title)
                if item.tasks == "each_host.yml":
                    self._on_each_host(parts.take_on_host, item.at)
                else:
                    self._once(parts.take_once, item.at, reveals=item.tasks == "secret.yml")
        parts.finish(self.job())
        return self

    def _once(self, part, *arguments, reveals=False):
        job = self.job()
        try:
            reply = part(job, *arguments)
        except MusterError as fault:
            self.failures.append(("", str(fault)))
            raise _AllFailedError from None
        if reveals:
            self._revealed = job.run.returned.get("secrets", {})
        return reply

    def _loop(self, part, items):
        self.turns += [item.title for item in items]
        replies = [self._once(part, item.at) for item in items]
        return replies[-1].loops if replies else {}

    def _on_each_host(self, part, *arguments):
        failed = {}
        for host in self.in_play:
            try:
                part(self.job(), *arguments, host)
            except MusterError as fault:
                failed[host] = str(fault)
        self.failures += failed.items()
        self.in_play = [host for host in self.in_play if host not in failed]
        if not self.in_play:
            raise _AllFailedError
