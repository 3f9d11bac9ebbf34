"""Day two for Grid Engine. Its jobs outlive the master."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError
from ..._core.files import read_text, write_atomically
from ..._drivers.gridengine import replies
from ..._drivers.gridengine.client import DEBIAN_ROOT, GridEngine, batches
from ..._engine.care import Care, Entry, JobsHere, Layout
from ..._engine.joining.removals import Removals
from ..._engine.machine import Machine
from ..._host import processes
from ..._host.names import short
from ..._host.network import short_hostname
from ..care import daemons
from .allegiance import running_jobs

_SERVICE = "gridengine-master"
_DEBIAN_EXECD_SPOOL = Path("/var/spool/gridengine/execd")
_SLACK_SECONDS = 60
# With these a job asks to be run again, or to wait in the error state.
_NOT_THE_END = ("99", "100")


def entries_of(jobs: Iterable[replies.Job], held: Collection[str]) -> list[Entry]:
    """A running job that is no array is its task 1, as on its node."""
    entries, waiting = [], dict[str, list[replies.Job]]()
    for job in jobs:
        number = job.id.partition(".")[0]
        if job.hosts:
            task = job.id if "." in job.id else f"{number}.1"
            entries.append(Entry(task, number, sorted(set(map(short, job.hosts)))))
        else:
            waiting.setdefault(number, []).append(job)
    for number, parts in waiting.items():
        tasks = sum(each.tasks for each in parts)
        entries.append(Entry(number, number, [], tasks, number in held, parts[0].submit_time))
    return entries


def ended_in(lines: Iterable[str], since: float) -> set[str]:
    """Of accounting(5). The tasks of a parallel job have records of their own, and so has a run that failed."""
    ended = set()
    for fields in (line.split(":") for line in lines):
        if len(fields) < 42 or not fields[10].isdecimal() or int(fields[10]) < since:
            continue
        number, failed, status, task = fields[5], fields[11], fields[12], fields[35]
        is_part = fields[41] != "NONE"
        # It fails with 100 when it is killed, as by qdel.
        if failed in ("0", "100") and status not in _NOT_THE_END and not is_part:
            ended |= {number, f"{number}.1"} if task == "0" else {f"{number}.{task}"}
    return ended


def clients_in(printed: str) -> dict[str, str]:
    """From qstat -j: for each job of qrsh or qlogin, the host on which that waits."""
    blocks = re.split(r"(?m)^job_number: +", printed)[1:]
    found = ((block, re.search(r"(?m)^env_list:.*?\bQRSH_PORT=([\w.-]+):", block)) for block in blocks)
    return {block.partition("\n")[0].strip(): short(client[1]) for block, client in found if client}


class _Master(GridEngine):
    def held_by_hand(self) -> set[str]:
        return replies.parse_job_numbers(self._output(self._run("qstat", "-xml", "-u", "*", "-s", "huhohs")))

    def clients(self, numbers: Iterable[str]) -> dict[str, str]:
        """A job that has ended meanwhile is left out, and fails the command."""
        return clients_in("".join(self._run("qstat", "-j", ",".join(batch)).stdout for batch in batches(numbers)))

    def has_scheduler(self) -> bool:
        reply = self._run("qconf", "-secl")
        return not reply.status and re.search(r"(?m)^ *[0-9]+ +scheduler ", reply.stdout) is not None


class GridEngineCare(Care):
    def __init__(self, machine: Machine, location: Mapping[str, Any]) -> None:
        super().__init__(machine, location)
        self._cell = Path(location["root"] or DEBIAN_ROOT, location["cell"])
        self._clients: dict[str, str] = {}

    @property
    def _engine(self) -> _Master:
        return _Master(self.machine.runner, self.location["root"], self.location["cell"])

    @property
    def _bootstrap(self) -> dict[str, str]:
        return dict(re.findall(r"(?m)^(\w+)[ \t]+(\S+)", read_text(self._cell / "common/bootstrap") or ""))

    @property
    def _spool(self) -> Path:
        return Path(self._bootstrap.get("qmaster_spool_dir", self._cell / "spool/qmaster"))

    @property
    def _database(self) -> Path | None:
        """With classic spooling there is none, and all is in the cell and the spool."""
        settings = self._bootstrap
        if settings.get("spooling_method") != "berkeleydb":
            return None
        return Path(settings.get("spooling_params", "").partition(";")[0])

    def attached_jobs(self) -> Mapping[str, Sequence[str]]:
        engine = self._engine
        running = {job.id.partition(".")[0] for job in engine.activity()[1] if job.hosts}
        new = sorted(running - self._clients.keys())
        self._clients |= {**dict.fromkeys(new, ""), **engine.clients(new)}
        attached: dict[str, list[str]] = {}
        for number in sorted(filter(self._clients.get, running)):
            attached.setdefault(self._clients[number], []).append(number)
        return attached

    def lacks(self) -> str:
        database = self._database
        if not self._bootstrap:
            return f"has no Grid Engine cell in {self._cell}"
        if database and database.is_absolute() and not (database / "sge").exists():
            return f"has no Grid Engine spool in {database}"
        # A master writes this file from its first start on.
        return "" if (self._spool / "heartbeat").exists() else f"has no Grid Engine spool in {self._spool}"

    def layout(self) -> Layout:
        common, spool, database = self._cell / "common", self._spool, self._database
        method = self._bootstrap.get("spooling_method")
        if method not in ("classic", "berkeleydb") or (database and not database.is_absolute()):
            raise MusterError(f"{common}/bootstrap has the spool on a database server ({method}). Back it up there.")
        slots = Removals.of("gridengine").path.with_name("gridengine-slots.json")
        logs = [path for name in ("accounting", "reporting", "schedule") for path in sorted(common.glob(f"{name}*"))]
        return Layout(
            replaced=[str(each) for each in (common, spool, database, slots) if each],
            # Nodes that share the cell read act_qmaster at any time.
            kept=list(map(str, [*logs, common / "act_qmaster", spool / "messages"])),
            empty_folders=[str(self._cell)],
            # Berkeley DB makes its shared memory anew when it recovers.
            left_out=["__db.*", "qmaster.pid", "lock", "core", "core.[0-9]*"],
        )

    def writers(self) -> list[int]:
        return daemons.named("sge_qmaster")

    def node_names(self) -> list[str]:
        return self._engine.names("-sel")

    def queue(self) -> list[Entry]:
        engine = self._engine
        return entries_of(engine.activity()[1], engine.held_by_hand())

    def jobs_here(self) -> JobsHere:
        """A task has its folder until the master has heard of its end."""
        usual = [each for parent in (_DEBIAN_EXECD_SPOOL, self._cell / "spool") for each in parent.glob("*")]
        spools = [each for each in usual if short(each.name) == short(short_hostname())]
        spools += [folder / "cwd" for folder in processes.folders_of("sge_execd")]
        known: set[str] = set()
        for spool in spools:
            with suppress(OSError):
                known |= {path.name for path in (spool / "active_jobs").iterdir()}
        shepherds = set(running_jobs())
        running = {task for task in known if task.partition(".")[0] in shepherds}
        running |= shepherds - {task.partition(".")[0] for task in running}
        return JobsHere(sorted(running), sorted(known | running))

    def ended_since(self, seconds: float) -> set[str]:
        with suppress(FileNotFoundError), (self._cell / "common/accounting").open(errors="replace") as lines:
            return ended_in(lines, seconds - _SLACK_SECONDS)
        return set()

    def closed(self, other_than: Collection[str]) -> list[str]:
        """As queue instances."""
        disabled = [each for each in self._engine.activity()[0] if "d" in each.state]
        return [f"{each.queue}@{each.host}" for each in disabled if short(each.host) not in other_than]

    def close(self, closed: Sequence[str]) -> None:
        engine = self._engine
        enabled = {f"{each.queue}@{each.host}" for each in engine.activity()[0] if "d" not in each.state}
        for batch in batches(name for name in closed if name in enabled):
            engine.change("-d", *batch, program="qmod")

    def pause(self) -> None:
        self._set_scheduler_threads(0)
        engine = self._engine
        if self.writers() and engine.has_scheduler():
            engine.change("-kt", "scheduler")
            if all(engine.has_scheduler() for poll in self.machine.clock.polls(120)):
                raise MusterError("The scheduler of sge_qmaster does not stop. Stop the master, and run restore again.")

    def go_on(self) -> None:
        self._set_scheduler_threads(1)
        if not self._engine.has_scheduler():
            self._engine.change("-at", "scheduler")

    def stop(self) -> None:
        unit = self.machine.systemd.unit(_SERVICE)
        if unit.active or unit.retrying:
            self.machine.systemd.stop(_SERVICE)
        daemons.end("sge_qmaster", self.writers, self.machine.clock)

    def start(self, apply_stage: Callable[[], None]) -> None:
        apply_stage()

    def next_number(self) -> int:
        """The master writes the file every 15 s and when it stops, and at its start also looks at its jobs."""
        last = (read_text(self._spool / "jobseqnum") or "0").strip() or "0"
        if not last.isdecimal():
            raise MusterError(f"{self._spool}/jobseqnum is damaged. Choose another backup.")
        return int(last) + 1

    def set_next_number(self, number: int) -> None:
        write_atomically(self._spool / "jobseqnum", f"{number - 1}\n".encode(), 0o644, self._spool.owner())

    def hold(self, entries: Sequence[Entry]) -> None:
        for batch in batches(dict.fromkeys(each.job for each in entries)):
            self._engine.change("-h", "u", ",".join(batch), program="qhold")

    def requeue(self, entries: Sequence[Entry]) -> None:
        for batch in batches(each.id for each in entries):
            self._engine.change("-f", "-rj", *batch, program="qmod")

    def take_out(self, entries: Sequence[Entry]) -> None:
        """A job that waits for one of these goes ahead, as it would have at any end of it."""
        for batch in batches(each.id for each in entries):
            try:
                self._engine.change("-f", *batch, program="qdel")
            except MusterError:
                # A node may have reported an end meanwhile, which fails the command and stops nothing.
                if not {each.id for each in self.queue()}.isdisjoint(batch):
                    raise

    def _set_scheduler_threads(self, count: int) -> None:
        path = (self._cell / "common/bootstrap").resolve()
        if text := read_text(path):
            others = re.sub(r"(?m)^scheduler_threads\b.*\n?", "", text).rstrip("\n")
            wanted = f"{others}\n{'scheduler_threads':<24}{count}\n"
            write_atomically(path, wanted.encode(), path.stat().st_mode & 0o777, path.owner())
