"""Slurm's client commands."""

from __future__ import annotations

import os
import re
import secrets
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from ..._core.batches import batched
from ..._core.errors import MusterError, NoAnswerError
from ..._core.hostlist import expand, fold_in_batches
from ..._core.runner import Reply
from . import commitments, replies
from .installation import Installation

_JOBS_PER_COMMAND = 5000
_PARTITION_TRIES = 6
_ADDRESSES_PER_COMMAND = _CHANGED_JOBS_PER_COMMAND = 500


def exact_time(seconds: float) -> str:
    """A moment as Slurm's commands read it in any time zone. They refuse one in the first days of 1970."""
    return f"uts{max(int(seconds), 1_000_000)}"


class Slurm:
    def __init__(self, installation: Installation, conf_file: Path | None = None) -> None:
        self._installation = installation
        self._environment = {"SLURM_TIME_FORMAT": "%s", "SLURM_BITSTR_LEN": "0"}
        self._environment.update({n: os.environ[n] for n in ("SLURM_CONF", "SLURM_CONF_SERVER") if n in os.environ})
        conf_file = conf_file or installation.conf_dir / "slurm.conf"
        # A configless host has no such file, and Slurm finds its cached copy.
        if conf_file.exists():
            self._environment["SLURM_CONF"] = str(conf_file)

    def nodes(self) -> list[replies.NodeStatus]:
        # slurmctld files a node whose name does not resolve under FUTURE.
        return replies.parse_nodes(self._ask("scontrol", "--all", "--future", "show", "nodes"))

    def node(self, name: str) -> replies.NodeStatus:
        found = replies.parse_nodes(self._ask("scontrol", "--all", "--future", "show", "node", name))
        if not found:
            raise MusterError(f"Slurm has no node {name}. Run site.yml on this host.")
        return found[0]

    def find_node(self, name: str) -> replies.NodeStatus | None:
        """None only where slurmctld says that it has no such node."""
        reply = self._run("scontrol", "--all", "--future", "show", "node", name)
        if reply.status and f"Node {name} not found" not in reply.stdout + reply.stderr:
            raise MusterError(f"`scontrol show node {name}` failed: {reply.words}")
        return next(iter(replies.parse_nodes(reply.stdout)), None)

    def partitions(self) -> list[replies.Partition]:
        return replies.parse_partitions(self._ask("scontrol", "--all", "--oneliner", "show", "partitions"))

    def partition_settings(self) -> dict[str, dict[str, str]]:
        """Each partition as scontrol shows it, in its words."""
        shown = self._ask("scontrol", "--all", "--oneliner", "show", "partitions").splitlines()
        return {each.pop("PartitionName"): each for each in map(replies.pairs_in, shown) if "PartitionName" in each}

    def partition_qos(self) -> set[str]:
        shown = (pair for each in self.partition_settings().values() for pair in each.items())
        return {name for key, listed in shown if key.lower().endswith("qos") for name in listed.lower().split(",")}

    def reservations(self) -> list[commitments.Reservation]:
        return commitments.parse_reservations(self._ask("scontrol", "--oneliner", "show", "reservations"))

    def allocations(self) -> dict[int, commitments.Allocation]:
        fields = ",".join(f"{name}:|" for name in commitments.ALLOCATION_FIELDS)
        return commitments.parse_allocations(self._ask("squeue", "--all", "--noheader", f"--Format={fields}"))

    def usage(self) -> dict[commitments.Scope, dict[str, float]]:
        return commitments.parse_usage(self._ask("scontrol", "--oneliner", "show", "assoc_mgr", "flags=assoc,qos"))

    def jobs_by_node(self) -> dict[str, list[str]]:
        """The ids of the jobs on each node. The queued jobs, which may be very many, are not read."""
        found: dict[str, list[str]] = {}
        running = self._ask("squeue", "--all", "--noheader", "--states=RUNNING,SUSPENDED", "--format=%A|%N")
        for job, nodes in re.findall(r"(?m)^([0-9]+)\|(\S+)$", running):
            for name in expand(nodes):
                found.setdefault(name, []).append(job)
        return found

    def job_count(self) -> int:
        """The number of jobs as MaxJobCount counts: each task of an array, and those that ended within MinJobAge."""
        return len(self._ask("squeue", "--all", "--noheader", "--array", "--states=all", "--format=%A").split())

    def jobs(self, user: str = "") -> list[replies.Job]:
        """The jobs that have not ended, or are still being cleaned up."""
        whose = [f"--user={user}"] if user else []
        return replies.parse_jobs(*self._squeue(replies.JOB_FIELDS, whose))

    def job_fields(self, fields: Sequence[str], *options: str) -> list[dict[str, str]]:
        """Those fields of each job, in squeue's words. Any but the first may hold a user's text."""
        return replies.parse_fields(*self._squeue(fields, options), fields)

    def _squeue(self, fields: Sequence[str], options: Sequence[str]) -> tuple[str, str]:
        """What it printed, and the mark that ends each field."""
        separator = f"|{secrets.token_hex(6)}|"
        shown = ",".join(f"{name}:{separator}" for name in fields)
        # Times are shown in seconds, and with no zone named, the C library looks one up for each.
        listing = ("--all", "--noheader", *options, f"--Format={shown}")
        return self._ask("squeue", *listing, environment={"TZ": "UTC0"}), separator

    def running_steps(self) -> dict[str, int]:
        """How many steps each job has begun, by its label, if one of them runs now."""
        return replies.parse_steps(self._ask("squeue", "--all", "--steps", "--noheader", "--format=%i"))

    def recorded_steps(self, job_ids: Sequence[int]) -> dict[str, int]:
        """How many steps each job has begun, by its label. Empty where no accounting answers."""
        begun: dict[str, int] = {}
        for batch in batched(job_ids, _JOBS_PER_COMMAND):
            jobs = ",".join(map(str, batch))
            listing = ("--allusers", "--noheader", "--parsable2", "--format=JobID", f"--jobs={jobs}")
            begun |= replies.parse_steps(self._run("sacct", *listing).stdout)
        return begun

    def batch_script(self, job_id: int) -> str:
        """Empty for a job that has ended meanwhile."""
        reply = self._run("scontrol", "write", "batch_script", str(job_id), "-")
        if reply.status and "Invalid job id" not in reply.stderr:
            raise MusterError(f"`scontrol write batch_script {job_id}` failed: {reply.words}")
        return reply.stdout

    def job_rows(self, fields: Sequence[str]) -> list[list[str]]:
        """With the jobs that have just ended, and each task of an array by itself."""
        shown = ",".join(f"{name}:|" for name in fields)
        listed = self._ask("squeue", "--all", "--array", "--states=all", "--noheader", f"--Format={shown}")
        return [line.split("|")[: len(fields)] for line in listed.splitlines()]

    def change_jobs(
        self, dependencies: Mapping[str, str], never_requeue: Sequence[str], hold: Sequence[str], cancel: Sequence[str]
    ) -> str:
        """Gives Slurm's first complaint. A job may end meanwhile, so the caller looks again."""

        def batches(labels: Sequence[str]) -> list[list[str]]:
            return batched(labels, _CHANGED_JOBS_PER_COMMAND)

        commands = [
            *(["scontrol", "update", f"JobId={job}", f"Dependency={to}"] for job, to in dependencies.items()),
            *(["scontrol", "update", f"JobId={','.join(jobs)}", "Requeue=0"] for jobs in batches(never_requeue)),
            # Unlike an admin's hold, the job's owner can lift this one.
            *(["scontrol", "uhold", ",".join(jobs)] for jobs in batches(hold)),
            *(["scancel", "--quiet", *jobs] for jobs in batches(cancel)),
        ]
        done = [self._run(*command, changing=True) for command in commands]
        return next((reply.words for reply in done if reply.status), "")

    def submit(self, options: Sequence[str], script: Path) -> int:
        """Submits a script, and gives the job's id. Raises NoAnswerError where there may be a job all the same."""
        reply = self._run("sbatch", *options, "--parsable", str(script))
        number = re.search(r"(?m)^[0-9]+(?=;|$)", reply.stdout)
        if number and not reply.status:
            return int(number[0])
        lost = not reply.status or re.search("timed out|Zero Bytes|receive failure|reset by peer", reply.stderr)
        raise (NoAnswerError if lost else MusterError)(f"sbatch said: {reply.words}.")

    def config(self) -> dict[str, str]:
        return replies.parse_config(self._ask("scontrol", "show", "config"))

    def controllers(self) -> list[replies.ControllerHealth]:
        reply = self._run("scontrol", "ping")
        health = replies.parse_ping(reply.stdout)
        if not health:
            raise MusterError(f"`scontrol ping` failed: {reply.words}")
        return health

    def primary_answers(self) -> bool:
        return any(each.primary and each.up for each in replies.parse_ping(self._run("scontrol", "ping").stdout))

    def runs_this_file(self) -> bool:
        """Whether slurmctld has loaded the very slurm.conf that this client reads."""
        return self.config().get("HASH_VAL") == "Match"

    def syntax_fault(self) -> str:
        """What is wrong with slurm.conf's syntax, if anything.

        Slurm has no checker, but this command reads slurm.conf and needs no daemon.
        """
        reply = self._run("scontrol", "show", "hostnames", "x")
        repeated = "specified more than once" in reply.stderr
        return reply.words if reply.status or repeated else ""

    def oci_fault(self) -> str:
        """What is wrong with oci.conf, which no daemon reads before a container's job. scrun came with 23.02."""
        if not self._installation.find("scrun"):
            return ""
        reply = self._run("scrun", "version")
        return reply.words if reply.status and "oci.conf" in reply.stderr else ""

    def database_fault(self) -> str:
        reply = self._run("sacctmgr", "--noheader", "--parsable2", "show", "cluster")
        return reply.words if reply.status else ""

    def database_keeps_case(self) -> bool:
        return "preservecaseuser" in self._ask("sacctmgr", "show", "configuration").lower()

    def database_private_data(self) -> set[str]:
        return set(
            replies.listed(replies.parse_config(self._ask("sacctmgr", "show", "configuration")).get("PrivateData"))
        )

    def recent_users(self, days: int) -> set[str]:
        listing = ("--allusers", "--allocations", "--noheader", "--parsable2", "--format=User")
        return set(self._ask("sacct", *listing, f"--starttime=now-{days}days").split())

    def accounting_rows(self, entity: str, fields: Sequence[str], *conditions: str) -> list[list[str]]:
        """What `sacctmgr show` lists. Only the last field may hold free text."""
        listing = ("--noheader", "--parsable2", "show", entity, *conditions, f"format={','.join(fields)}")
        return [line.split("|", len(fields) - 1) for line in self._ask("sacctmgr", *listing).splitlines()]

    def change_accounting(self, commands: Sequence[str]) -> str:
        """Runs sacctmgr's commands in one process, and gives what it said.

        Its status does not say which failed, so the caller looks again.
        """
        reply = self._installation.runner.run(
            [self._installation.program("sacctmgr"), "--immediate", "--quiet"],
            changing=True,
            stdin="".join(f"{command}\n" for command in [*commands, "exit"]),
            environment=self._environment,
            timeout=120 + len(commands),
        )
        return " ".join(reply.stderr.split())[:1000] or reply.words[:1000]

    def load_users(self, cluster: str, by_account: Mapping[str, Sequence[str]]) -> None:
        """Adds new users to accounts that exist, each with their first as the default. The caller looks again."""
        lines = [f"Cluster - '{cluster}'"]
        for account, users in by_account.items():
            lines += [f"Parent - '{account}'", *(f"User - '{user}'" for user in users)]
        self._installation.runner.run(
            [self._installation.program("sacctmgr"), "--immediate", "--quiet", "load", "file=/dev/stdin"],
            changing=True,
            stdin="".join(f"{line}\n" for line in lines),
            environment=self._environment,
            timeout=120 + len(lines),
        )

    def printed(self, program: str, *arguments: str) -> str:
        """What one of Slurm's commands prints, for a reader that lives in another file."""
        return self._ask(program, *arguments)

    def printed_within(self, seconds: float, memory_bytes: int, program: str, *arguments: str) -> str:
        """For a command whose answer may be of any size."""
        command = ["prlimit", f"--data={memory_bytes}", "--core=0", self._installation.program(program), *arguments]
        try:
            reply = self._installation.runner.run(command, environment=self._environment, timeout=seconds)
        except NoAnswerError:
            raise NoAnswerError(f"{program} gave no answer within {seconds:.0f} s") from None
        if reply.status:
            # What it has printed so far may hold users' command lines.
            raise MusterError(f"`{program}` failed: {Reply(reply.status, stderr=reply.stderr).words[:300]}")
        return reply.stdout

    def reconfigure(self) -> None:
        self._ask("scontrol", "reconfigure", changing=True)

    def set_partition_state(self, name: str, state: str) -> None:
        """A slurmctld that has just started can be slow, and giving up would leave the partition closed."""
        for tries_left in reversed(range(_PARTITION_TRIES)):
            try:
                self._ask("scontrol", "update", f"PartitionName={name}", f"State={state}", changing=True)
                return
            except MusterError as fault:
                if not (tries_left and "Socket timed out" in str(fault)):
                    raise

    def set_time_limit(self, job_id: int, seconds: int | None) -> None:
        limit = "UNLIMITED" if seconds is None else seconds // 60
        self._ask("scontrol", "update", f"JobId={job_id}", f"TimeLimit={limit}", changing=True)

    def drain(self, names: Iterable[str], reason: str) -> None:
        # scontrol strips one pair of quotes, so a reason that ends in one keeps it.
        self._for_nodes("update", names, "State=DRAIN", f'Reason="{reason}"')

    def resume(self, names: Iterable[str]) -> None:
        self._for_nodes("update", names, "State=RESUME")

    def mark_down(self, names: Iterable[str], reason: str) -> None:
        """Sets the nodes DOWN, which requeues or ends their jobs."""
        self._for_nodes("update", names, "State=DOWN", f'Reason="{reason}"')

    def mark_idle(self, names: Iterable[str]) -> None:
        """Unlike `resume`, it does not wait to hear from the nodes."""
        self._for_nodes("update", names, "State=IDLE")

    def power_down(self, names: Iterable[str]) -> None:
        """Powers nodes down by force, also one that is still powering up. Use it only on nodes that are DOWN."""
        self._for_nodes("update", names, "State=POWER_DOWN_FORCE")

    def power_down_when_idle(self, names: Iterable[str]) -> None:
        self._for_nodes("update", names, "State=POWER_DOWN")

    def power_up(self, names: Iterable[str]) -> None:
        self._for_nodes("update", names, "State=POWER_UP")

    def set_addresses(self, places: Mapping[str, tuple[str, str]]) -> None:
        """Sets each node's address and hostname."""
        listed = [(name, *place) for name, place in places.items()]
        for batch in batched(listed, _ADDRESSES_PER_COMMAND):
            names, addresses, hostnames = map(",".join, zip(*batch))
            settings = (f"NodeName={names}", f"NodeAddr={addresses}", f"NodeHostName={hostnames}")
            self._ask("scontrol", "update", *settings, changing=True)

    def exclude_from_suspend(self, added: Iterable[str], dropped: Iterable[str]) -> None:
        """Changes SuspendExcNodes until the next reconfigure. It needs Slurm 23.02."""
        for sign, names in (("+", added), ("-", dropped)):
            for batch in fold_in_batches(names):
                self._ask("scontrol", "update", f"SuspendExcNodes{sign}={batch}", changing=True)

    def nodes_of_jobs_without_requeue(self) -> set[str]:
        """The booting nodes of the batch jobs that may not be requeued."""
        fields = "--Format=BatchFlag:|,Requeue:|,NodeList:|"
        listed = self._ask("squeue", "--all", "--noheader", "--states=CONFIGURING", fields)
        return {name for nodes in re.findall(r"(?m)^[1-9]\d*\|0\|([^|]*)", listed) for name in expand(nodes)}

    def create_nodes(self, names: Iterable[str], settings: Iterable[tuple[str, str]]) -> None:
        self._for_nodes("create", names, *(f"{key}={value}" for key, value in settings), "State=FUTURE")

    def delete_nodes(self, names: Iterable[str]) -> None:
        self._for_nodes("delete", names)

    def cancel(self, job_ids: Sequence[int]) -> None:
        for batch in batched(job_ids, _JOBS_PER_COMMAND):
            self._ask("scancel", "--quiet", *map(str, batch), changing=True)

    def new_token(self, user: str, lifespan: int) -> str:
        reply = self._run("scontrol", "token", f"username={user}", f"lifespan={lifespan}")
        match = re.search(r"^SLURM_JWT=(\S+)$", reply.stdout, re.MULTILINE)
        if not match:
            raise MusterError(f"`scontrol token` gave none: {reply.words}")
        return match[1]

    def accepts(self, token: str) -> bool:
        return not self._run("scontrol", "show", "licenses", environment={"SLURM_JWT": token}).status

    def _for_nodes(self, verb: str, names: Iterable[str], *settings: str) -> None:
        """Runs scontrol on the nodes, in batches. A batch that fails does not stop the others."""
        done = [
            self._run("scontrol", verb, f"NodeName={batch}", *settings, changing=True)
            for batch in fold_in_batches(names)
        ]
        if complaints := [reply.words for reply in done if reply.status]:
            raise MusterError(f"`scontrol {verb}` said: {complaints[0]}")

    def _ask(
        self, program: str, *arguments: str, changing: bool = False, environment: Mapping[str, str] | None = None
    ) -> str:
        reply = self._run(program, *arguments, changing=changing, environment=environment)
        if reply.status:
            shown = " ".join([program, *(word for word in arguments[:5] if not word.startswith("-"))])
            raise MusterError(f"`{shown}` failed: {reply.words}")
        return reply.stdout

    def _run(
        self, program: str, *arguments: str, changing: bool = False, environment: Mapping[str, str] | None = None
    ) -> Reply:
        return self._installation.runner.run(
            [self._installation.program(program), *arguments],
            changing=changing,
            environment={**self._environment, **(environment or {})},
            timeout=120,
        )


class SlurmOverSsh(Slurm):
    """Gets tokens over SSH, for a host with no munge. The key can run only `scontrol token`, whatever is asked."""

    def __init__(self, installation: Installation, login: str, port: int, key: Path, known_hosts: Path) -> None:
        super().__init__(installation)
        options = [f"UserKnownHostsFile={known_hosts}", "StrictHostKeyChecking=yes", "HostKeyAlias=controller"]
        options += ["BatchMode=yes", "IdentitiesOnly=yes", "ConnectTimeout=10", f"Port={port}", f"IdentityFile={key}"]
        self._ssh = ["ssh", "-T", "-F", "/dev/null", *(f"-o{option}" for option in options), login]

    def _run(
        self, program: str, *arguments: str, changing: bool = False, environment: Mapping[str, str] | None = None
    ) -> Reply:
        return self._installation.runner.run([*self._ssh, program], timeout=120)
