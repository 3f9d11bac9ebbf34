"""Day two for PBS. Its unit would stop this host's MoM too, so the server's daemons are stopped one by one."""

from __future__ import annotations

import re
import shlex
import signal
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..._core.batches import batched
from ..._core.clock import local_time
from ..._core.errors import MusterError, some_of
from ..._core.files import read_text, write_atomically
from ..._drivers.pbs import installation, replies
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.installation import Installation
from ..._drivers.pbs.values import quoted
from ..._engine.care import Care, Entry, JobsHere, Layout
from ..._host import processes
from ..._host.names import short
from ..care import daemons
from . import dependencies
from .allegiance import jobs_here
from .dependencies import Ties, number_of

_SERVER = ("pbs_server", "pbs_server.bin")
_JOBS_PER_COMMAND = 500
_SLACK_SECONDS = 60
# A job has ended, or was deleted, or was aborted by the server. One that is run again gets an R.
_END = re.compile(r"([0-9/]{10} [0-9:]{8});[EDA];([0-9]+(?:\[[0-9]*\])?)\.")


def entries_of(jobs: Sequence[replies.Job], records: Mapping[str, Any]) -> list[Entry]:
    """`records` are the same jobs, with all that qstat printed."""
    waiting: dict[str, int] = {}
    entries = []
    for job in jobs:
        number = number_of(job.id)
        whole = re.sub(r"\[[0-9]+\]", "[]", number)
        if job.is_placed and not job.is_array:
            hosts = sorted(set(map(short, job.hosts)))
            entries.append(Entry(number, whole, hosts, submitted=job.submit_time, started=job.start_time))
        elif number != whole and job.state not in ("X", "F"):
            waiting[whole] = waiting.get(whole, 0) + 1
    for job in jobs:
        number = number_of(job.id)
        if number in waiting or ("[" not in number and job.state in ("Q", "H", "W", "T")):
            # The server's own hold, for a dependency, is s.
            is_held = not set(str(records[job.id].get("Hold_Types", ""))).isdisjoint("uo")
            entries.append(Entry(number, number, [], waiting.get(number, 1), is_held, job.submit_time))
    return entries


def ended_in(lines: Iterator[str], since: float) -> set[str]:
    matches = filter(None, map(_END.match, lines))
    return {each[2] for each in matches if (local_time(each[1], "%m/%d/%Y %H:%M:%S") or 0) >= since}


class _Server(Pbs):
    def listed_jobs(self) -> tuple[list[replies.Job], dict[str, Any]]:
        printed = self._output("qstat", self._run("qstat", "-f", "-t", "-F", "json"))
        jobs, unreadable = replies.parse_jobs(printed)
        if unreadable:
            raise MusterError(f"What qstat prints for job {some_of(unreadable)} cannot be read. Wait for its end.")
        return jobs, replies.json_records(printed, "Jobs")[0]

    def on_jobs(self, program: str, options: Sequence[str], ids: Sequence[str]) -> None:
        for batch in batched(ids, _JOBS_PER_COMMAND):
            self._output(program, self._run(program, *options, *batch, changing=True))


class PbsCare(Care):
    @property
    def _found(self) -> Installation:
        """Read anew each time, since a restore replaces pbs.conf."""
        return Installation.find(self.location["prefix"])

    @property
    def _pbs(self) -> _Server:
        return _Server(self.machine.runner, self._found)

    @property
    def _datastore(self) -> Path:
        return self._found.home / "datastore"

    def attached_jobs(self) -> Mapping[str, Sequence[str]]:
        attached: dict[str, list[str]] = {}
        for name, record in self._pbs.listed_jobs()[1].items():
            # It is True for a user, and the client's port for a manager.
            if str(record.get("interactive", "")).lower() not in ("", "0", "false"):
                host = record.get("Submit_Host") or str(record.get("Job_Owner", "")).partition("@")[2]
                attached.setdefault(short(str(host)), []).append(name)
        return attached

    def lacks(self) -> str:
        return "" if self._found.has_datastore else f"has no PBS datastore in {self._found.home}"

    def layout(self) -> Layout:
        home, conf = self._found.home, installation.read_conf()
        if setting := next((key for key in ("PBS_DATA_SERVICE_HOST", "PBS_SECONDARY") if conf.get(key)), ""):
            raise MusterError(f"/etc/pbs.conf has {setting}, so another host may write PBS's state. Back it up there.")
        names = ("datastore", "server_priv", "sched_priv", "pbs_environment", "pbs_version")
        further_schedulers = sorted(home.glob("sched_priv_*"))
        return Layout(
            replaced=[
                str(installation.CONF_PATH),
                *(str(home / name) for name in names),
                *map(str, further_schedulers),
            ],
            # pbs_comm runs on through a restore.
            kept=[str(home / name) for name in ("server_priv/accounting", "server_priv/comm.lock", "mom_priv/config")],
            # PBS makes its folders only while there is no pbs_version.
            empty_folders=[str(home), *(str(path) for each in ("*", "mom_priv/*") for path in sorted(home.glob(each)))],
            left_out=["*.lock", "postmaster.pid", "pbs_dblock", "core", "core.[0-9]*", "core_[0-9]*"],
        )

    def writers(self) -> list[int]:
        masters = self._postmasters()
        return [*daemons.named(*_SERVER), *masters, *(each.pid for each in daemons.running() if each.parent in masters)]

    def node_names(self) -> list[str]:
        return list(dict.fromkeys(short(vnode.host) for vnode in self._pbs.vnodes()))

    def queue(self) -> list[Entry]:
        return entries_of(*self._pbs.listed_jobs())

    def jobs_here(self) -> JobsHere:
        """A MoM keeps an ended job, and its output, until the server has heard of it."""
        found = self._found
        on_file = [number_of(path.stem) for path in found.private("mom").glob("jobs/*.JB")]
        return JobsHere(list(map(number_of, jobs_here(found))), on_file)

    def ended_since(self, seconds: float) -> set[str]:
        since, ended = seconds - _SLACK_SECONDS, set()
        first = time.strftime("%Y%m%d", time.localtime(since))
        for path in self._found.private("server").glob("accounting/" + "[0-9]" * 8):
            if path.name >= first:
                with path.open(encoding="utf-8", errors="replace") as lines:
                    ended |= ended_in(lines, since)
        return ended

    def closed(self, other_than: Collection[str]) -> list[str]:
        """As qmgr's directives."""
        pbs, directives = self._pbs, []
        for vnode in pbs.vnodes():
            if "offline" in vnode.states and short(vnode.host) not in other_than:
                comment = re.sub(r"[^ -~]|[&\"'@]", " ", vnode.comment).strip()
                directives.append(f"set node {vnode.name} state+=offline,comment={quoted(comment)}")
        for name, queue in pbs.settings()[0]["Queue"].items():
            directives += [
                f"set queue {name} {key}=False" for key in ("enabled", "started") if queue.get(key) != "True"
            ]
        return directives

    def close(self, closed: Sequence[str]) -> None:
        pbs = self._pbs
        known = {"node": {vnode.name for vnode in pbs.vnodes()}, "queue": set(pbs.settings()[0]["Queue"])}
        pbs.direct([line for line in closed if line.split()[2] in known[line.split()[1]]])

    def pause(self) -> None:
        self._set_scheduler("0")
        daemons.end("pbs_sched", lambda: daemons.named("pbs_sched"), self.machine.clock)

    def go_on(self) -> None:
        self._set_scheduler("1")
        self._start_missing_daemons()
        if not any(daemons.named("pbs_sched") for poll in self.machine.clock.polls(60)):
            raise MusterError("pbs_sched does not start. See journalctl -u pbs, and run restore again.")

    def stop(self) -> None:
        """At a signal the server leaves its jobs running, as at qterm -t quick."""
        clock = self.machine.clock
        daemons.end("pbs_sched", lambda: daemons.named("pbs_sched"), clock)
        daemons.end("pbs_server", lambda: daemons.named(*_SERVER), clock)
        daemons.end("PBS's PostgreSQL", self._postmasters, clock, signal.SIGINT)
        daemons.end("pbs_ds_monitor", lambda: daemons.named("pbs_ds_monitor"), clock)

    def start(self, apply_stage: Callable[[], None]) -> None:
        """site.yml would start the scheduler too."""
        self.machine.systemd.set_enabled(["pbs"], True)
        self._start_missing_daemons()

    def next_number(self) -> int:
        printed = self._ask_database("SELECT sv_jobidnumber FROM pbs.server")
        if not (found := re.search(r'sv_jobidnumber = "([0-9]+)"', printed)):
            raise MusterError(f"PBS's datastore has no job number: {printed[-200:]!r}. Choose another backup.")
        return int(found[1])

    def set_next_number(self, number: int) -> None:
        self._ask_database(f"UPDATE pbs.server SET sv_jobidnumber = {number}")

    def hold(self, entries: Sequence[Entry]) -> None:
        self._pbs.on_jobs("qhold", ["-h", "u"], self._full_ids([each.job for each in entries]))

    def requeue(self, entries: Sequence[Entry]) -> None:
        self._pbs.on_jobs("qrerun", ["-W", "force"], self._full_ids([each.id for each in entries]))

    def take_out(self, entries: Sequence[Entry]) -> None:
        if not entries:
            return
        jobs, records = self._pbs.listed_jobs()
        gone, touched = {each.id for each in entries}, {each.job for each in entries}
        staying = {each.job for each in entries_of(jobs, records) if each.id not in gone}
        ties = {
            name: Ties(str(record["depend"]), str(record.get("Hold_Types", "n")))
            for name, record in records.items()
            if record.get("depend") and not re.search(r"\[[0-9]", name)
        }
        if changed := dependencies.parted(ties, touched - staying, touched & staying):
            self.stop()
            # One line is one transaction.
            self._ask_database(" ".join(dependencies.statement(name, each) for name, each in changed.items()))
            self._start_missing_daemons()
            self.await_answer()
        self._pbs.cancel(self._full_ids(gone), mom_is_dead=True)

    def _full_ids(self, numbers: Collection[str]) -> list[str]:
        wanted = set(numbers)
        return [name for name in self._pbs.listed_jobs()[1] if number_of(name) in wanted] if wanted else []

    def _postmasters(self) -> list[int]:
        """PostgreSQL's first process. Its children give themselves other command lines."""
        folders = processes.folders_of("postgres")
        argument = f"\0-D\0{self._datastore}\0"
        own = set(daemons.named("postgres"))
        pids = (int(folder.name) for folder in folders if argument in (read_text(folder / "cmdline") or ""))
        return [pid for pid in pids if pid in own]

    def _set_scheduler(self, value: str) -> None:
        text = installation.with_settings(read_text(installation.CONF_PATH) or "", {"PBS_START_SCHED": value})
        write_atomically(installation.CONF_PATH, text.encode(), 0o644)

    def _start_missing_daemons(self) -> None:
        verb = "reload" if self.machine.systemd.unit("pbs").active else "start"
        self.machine.runner.output(["systemctl", verb, "pbs"], changing=True, timeout=900)

    def _ask_database(self, statement: str) -> str:
        """PostgreSQL alone, which needs no password, and first recovers as after a power cut."""
        options = read_text(self._datastore / "postmaster.opts")
        if not options:
            raise MusterError(f"{self._datastore} has no postmaster.opts. Choose another backup.")
        single = [shlex.split(options)[0], "--single", "-D", str(self._datastore), "-c", "exit_on_error=on"]
        command = ["runuser", "-u", self._datastore.owner(), "--", *single, "pbs_datastore"]
        reply = self.machine.runner.run(command, stdin=f"{statement}\n", changing=True, timeout=900)
        if reply.status:
            raise MusterError(
                f"PBS's datastore does not open: {reply.words[-400:]}. It needs the PostgreSQL release that wrote it."
            )
        return reply.stdout
