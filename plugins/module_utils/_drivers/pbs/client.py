"""PBS's commands."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from ..._core.batches import batched
from ..._core.errors import MusterError
from ..._core.runner import Reply, Runner
from . import replies
from .installation import Installation
from .values import Resource

_READ_SECONDS = 60
# The server saves every node at each write.
_SECONDS_PER_WRITE = 2
_JOBS_PER_COMMAND = 1000
_COMMON_BUILT_IN = ("ncpus", "mem", "vmem", "host", "vnode", "arch")
_NEVER_GUESSED = {*_COMMON_BUILT_IN, "muster_hold"}


class Pbs:
    def __init__(self, runner: Runner, installation: Installation) -> None:
        self.runner, self.installation = runner, installation

    def vnodes(self) -> list[replies.Vnode]:
        reply = self._run("pbsnodes", "-av", "-F", "json")
        if "Server has no node list" in reply.stderr:
            return []
        vnodes = replies.parse_vnodes(self._output("pbsnodes", reply))
        if all(name in _NEVER_GUESSED for vnode in vnodes for name in vnode.available):
            return vnodes
        # pbsnodes reads a value as JSON where it can, so the text 1e5 comes out as 100000.
        listed = self._listing("node @default resources_available")["Node"]
        return [replies.with_listed_resources(vnode, listed.get(vnode.name, {})) for vnode in vnodes]

    def jobs(self) -> tuple[list[replies.Job], list[str]]:
        """The jobs, an array's subjobs included, and the ids of those that could not be read."""
        return replies.parse_jobs(self._output("qstat", self._run("qstat", "-f", "-t", "-F", "json")))

    def job_resources(self) -> dict[str, dict[str, str]]:
        """By job, its resources as they were written. In `jobs`, the text 1e5 may have become 100000."""
        return replies.parse_job_resources(self._output("qstat", self._run("qstat", "-f", "-t", "-w")))

    def settings(
        self, resource_names: Collection[str] = ()
    ) -> tuple[dict[str, dict[str, dict[str, str]]], dict[str, Resource]]:
        """The server, schedulers and queues, and the custom resources with whichever named ones are built in."""
        asked = ",".join(dict.fromkeys([*_COMMON_BUILT_IN, *resource_names]))
        # qmgr's status is the last directive's, and a name that is no resource must not fail the read.
        lists = (f"resource {asked}", "sched @default", "server", "resource", "queue @default", "server")
        script = "".join(f"list {each}\n" for each in lists)
        printed = self._output("qmgr", self._run("qmgr", stdin=script))
        named, rest = printed.partition("\nServer ")[::2]
        listing = replies.parse_listing(f"Server {rest}") | {"Sched": replies.parse_listing(named)["Sched"]}
        if not rest:
            raise MusterError(f"qmgr listed no server: {printed[:200]!r}")
        custom = listing.pop("Resource")
        # A name is echoed as it was asked for, and the built-in ones are in lower case.
        built_in = {name.lower(): each for name, each in replies.parse_listing(named)["Resource"].items()}
        known = {name: each for name, each in built_in.items() if name not in set(map(str.lower, custom))} | custom
        return listing, {
            name: Resource(each.get("type", "string"), each.get("flag", ""), name in custom)
            for name, each in known.items()
        }

    def enabled_hooks(self) -> list[str]:
        hooks = self._listing("hook")["Hook"]
        return [name for name, hook in hooks.items() if hook.get("enabled", "").lower() != "false"]

    def start_scheduling_cycle(self) -> None:
        """Has each scheduler that is on look at the queue now, if a job waits.

        A node that opens starts no cycle, so a job would wait for scheduler_iteration, by default ten minutes.
        """
        listing = self._listing("sched @default")
        if not any("Queued:0 " in each.get("state_count", "") for each in listing["Server"].values()):
            on = [name for name, each in listing["Sched"].items() if each.get("scheduling") == "True"]
            self.direct([f"set sched {name} scheduling=true" for name in on])

    def _listing(self, objects: str) -> dict[str, dict[str, dict[str, str]]]:
        """The server is listed last, since qmgr's status is the last directive's, and there may be no such object."""
        return replies.parse_listing(self._output("qmgr", self._run("qmgr", stdin=f"list {objects}\nlist server\n")))

    def direct(self, directives: Sequence[str]) -> None:
        """Runs qmgr's directives.

        All are tried, in one process. Some fail in silence, so callers read the result back.
        """
        if not directives:
            return
        timeout = _READ_SECONDS + _SECONDS_PER_WRITE * len(directives)
        reply = self._run("qmgr", stdin="".join(f"{line}\n" for line in directives), changing=True, timeout=timeout)
        if reply.status or reply.stderr.strip():
            raise MusterError(f"qmgr said: {reply.words[:400]}")

    def cancel(self, job_ids: Sequence[str], mom_is_dead: bool) -> None:
        for batch in batched(job_ids, _JOBS_PER_COMMAND):
            force = ("-W", "force") if mom_is_dead else ()
            reply = self._run("qdel", *force, *batch, changing=True)
            if not any(words in reply.stderr for words in ("Unknown Job Id", "Job has finished")):
                self._output("qdel", reply)

    def _run(
        self, program: str, *arguments: str, stdin: str = "", changing: bool = False, timeout: float = _READ_SECONDS
    ) -> Reply:
        return self.runner.run(
            [self.installation.program(program), *arguments], stdin=stdin, changing=changing, timeout=timeout
        )

    @staticmethod
    def _output(program: str, reply: Reply) -> str:
        """What a command printed.

        Its status is checked, since with its server down qstat prints valid JSON with no jobs.
        """
        if reply.status:
            is_down = "cannot connect" in reply.stderr
            fix = " Start the PBS server, or correct PBS_SERVER in /etc/pbs.conf." if is_down else ""
            raise MusterError(f"{program} failed: {reply.words}.{fix}")
        return reply.stdout
