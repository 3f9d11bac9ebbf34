"""Shadows: Slurm's real daemons, on given files and a copy of the state, where they can do no harm.

with shadow(head, Files(conf_dir, {"slurm.conf": proposed})) as copy:
    verdict = copy.start_slurmctld(State.read(state_folder))
    jobs = [] if verdict.fault else copy.slurm.jobs()
"""

from __future__ import annotations

import re
import secrets
import shlex
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.files import make_folder, read_text
from ...._core.hostlist import expand
from ...._core.runner import SYSTEM_PATH, Reply
from ...._drivers.slurm.client import Slurm
from ...._drivers.slurm.installation import Installation, release_of
from ...._host.network import short_hostname
from ..head import Head
from . import files as conf_files
from . import names, nudge
from .files import CONF_DIR, FOLDER, FOR_SLURMD, JWT_KEY, MUNGE_SOCKET, STATE, Changes, Files
from .sandbox import NoSandboxError, Sandbox, sandbox
from .state import State
from .verdict import Verdict
from .view import Binaries

START_SECONDS, QUICK_POLL = 300, 0.02
_SLURM_CONF = CONF_DIR / "slurm.conf"
_FIRST_WITHOUT_CGROUPS = (24, 5)
# By a program's path and the time of its last change. One rehearsal starts several shadows.
_installed_releases: dict[object, tuple[int, int]] = {}


class _Inside(Installation):
    """The programs as a sandbox has them."""

    def __init__(self, box: Sandbox, prefix: str | None, binaries: Binaries) -> None:
        super().__init__(box, prefix, str(CONF_DIR))
        self._binaries = binaries

    def find(self, program: str) -> str | None:
        folders = (f"{self.prefix}/bin", f"{self.prefix}/sbin") if self.prefix else SYSTEM_PATH.split(":")
        return next((f"{each}/{program}" for each in folders if self._binaries.has(Path(each, program))), None)


class Shadow:
    """For one daemon. Each start gives a Verdict, and raises only where the fault is not Slurm's."""

    def __init__(self, head: Head, box: Sandbox, files: Files, binaries: Binaries, changes: Changes) -> None:
        self._clock, self._box, self._files, self._changes = head.clock, box, files, changes
        self._installation = _Inside(box, head.installation.prefix, binaries)
        self._log = FOLDER / "log"
        self._releases: dict[object, tuple[int, int]] = {} if binaries.unpacked else _installed_releases
        # The usual client, which here reaches only the shadow slurmctld.
        self.slurm = Slurm(self._installation)

    def run(self, program: str, *arguments: str, user: str = "root", stdin: str = "") -> Reply:
        """One of Slurm's clients, such as sbatch --test-only."""
        command = self._box.as_user(user, [self._installation.program(program), *arguments])
        reply = self._box.run(command, stdin=stdin, timeout=120)
        return replace(reply, stderr=reply.stderr.replace(f"{CONF_DIR}/", ""))

    def run_each(self, calls: Sequence[tuple[str, Sequence[str]]]) -> list[Reply]:
        """Each user's client with its arguments. Entering the sandbox for each would double their time."""
        mark = secrets.token_hex(6)
        commands = (self._box.as_user(user, [self._installation.program(name), *rest]) for user, (name, *rest) in calls)
        script = "".join(f'{shlex.join(each)} 2>&1 >/dev/null </dev/null; echo "{mark}$?"\n' for each in commands)
        said = self._box.run(["sh"], stdin=script, timeout=120 + len(calls)).stdout.replace(f"{CONF_DIR}/", "")
        replies = [Reply(int(status), "", words) for words, status in re.findall(rf"(?s)(.*?){mark}(\d+)\n", said)]
        if len(replies) != len(calls):
            raise MusterError(f"a shadow answered {len(replies)} of {len(calls)} requests")
        return replies

    def version(self, program: str) -> str:
        """Empty for a program that does not run, which says why when it is started."""
        return "".join(re.findall(r"slurm\S* (\d+\.\d+\.\d+)", self.run(program, "-V").stdout)[:1])

    def log(self) -> str:
        return self.read(self._log)

    def read(self, path: Path) -> str:
        """A file that a daemon has written in the sandbox."""
        return read_text(self._box.path(path)) or ""

    def death(self) -> str:
        """The last words of a daemon that has ended since its start. Empty while it runs."""
        status = self._daemon.poll()
        return "" if status is None else Verdict.of(self.log(), _ending(status)).fault

    def keep_nodes_silent(self) -> None:
        """slurmctld takes a node out of use as soon as a call to it fails. One that is never answered takes long."""
        conf = self._files.conf
        ports = {conf.get("SlurmdPort", "6818"), *map(conf.slurmd_port, conf.nodes)}
        ports = {port for each in ports for port in expand(each)} - {conf.get("SlurmctldPort", "6817")}
        self._box.keep_waiting(sorted(int(port) for port in ports if port.isdecimal()))

    def hurry_scheduler(self) -> None:
        if (release := self._release("slurmctld")) in nudge.PROTOCOLS:
            credential = self._box.run(["munge", "--no-input", f"--socket={MUNGE_SOCKET}"]).stdout.strip()
            port = self._files.conf.get("SlurmctldPort", "6817").partition("-")[0]
            self._box.send(port, nudge.epilog_complete(release, credential))

    def start_slurmctld(self, state: State, *options: str) -> Verdict:
        if refused := self._refused_syntax():
            return refused
        user = self._files.conf.get("SlurmUser", "root")
        self._configure({}, user)
        state.write(self._box.path(STATE), user, self._release("slurmctld"))
        command = self._box.as_user(user, [*self._foreground("slurmctld"), *options])
        verdict = self._start(command, "Running as primary controller")
        if verdict.fault:
            return verdict
        # Some plugins are loaded after that line.
        return self._await(self.slurm.primary_answers)

    def start_slurmd(self, node: str) -> Verdict:
        """It does not try the plugins in FOR_SLURMD."""
        if refused := self._refused_syntax():
            return refused
        is_defined = node in self._files.conf.nodes
        # A dynamic node would first ask the controller who it is.
        self._configure(FOR_SLURMD, "root", "" if is_defined else f"NodeName={node} NodeAddr=127.0.0.3\n")
        # Where it cannot be turned off, the first version's plugin needs nothing until a job starts.
        plugin = "disabled" if self._release("slurmd") >= _FIRST_WITHOUT_CGROUPS else "cgroup/v1"
        cgroup_conf = conf_files.changed(self._files.lines("cgroup.conf"), {"CgroupPlugin": plugin})
        self._box.write(CONF_DIR / "cgroup.conf", cgroup_conf.encode())
        self._stand_in_for_devices()
        return self._start([*self._foreground("slurmd"), "-N", node], r"slurmd\S* started on")

    def start_slurmdbd(self) -> Verdict:
        """It has read its file and loaded its plugins once it looks for the database, which it cannot reach."""
        text = conf_files.slurmdbd_conf(self._files)
        user = "".join(re.findall(r"(?im)^SlurmUser\s*=\s*(\S+)", text)[-1:]) or "root"
        self._box.write(CONF_DIR / "slurmdbd.conf", text.encode(), 0o600, user)
        self._box.write(JWT_KEY, secrets.token_bytes(32), 0o600, user)
        return self._start(self._box.as_user(user, self._foreground("slurmdbd")), "The database must be up")

    def start_srun(self) -> Verdict:
        """It has loaded the plugins for MPI, SPANK and filters once it looks for slurmctld, of which there is none."""
        if refused := self._refused_syntax():
            return refused
        self._configure({"MessageTimeout": "1"}, "root")
        command = [self._installation.program("srun"), "--verbose", "--test-only", "true"]
        return self._start(command, "Unable to contact slurm controller")

    def _foreground(self, daemon: str) -> list[str]:
        return [self._installation.program(daemon), "-D"]

    def _release(self, daemon: str) -> tuple[int, int]:
        program = Path(self._installation.program(daemon))
        key = program, program.exists() and program.stat().st_ctime_ns
        if key not in self._releases and (version := self.version(daemon)):
            self._releases[key] = release_of(version)
        return self._releases.get(key, (0, 0))

    def _refused_syntax(self) -> Verdict | None:
        """Of slurm.conf as it is, since the shadow's own lacks some settings."""
        self._box.write(_SLURM_CONF, conf_files.as_text(self._files.lines("slurm.conf")).encode())
        reply = self.run("scontrol", "show", "hostnames", "x")
        is_refused = reply.status and re.search("(?i)pars(e|ing)", reply.stderr)
        return Verdict.of(reply.stderr, f"exit status {reply.status}") if is_refused else None

    def _configure(self, changes: Changes, user: str, more_lines: str = "") -> None:
        text = conf_files.slurm_conf(self._files, short_hostname(), {**changes, **self._changes})
        self._box.write(_SLURM_CONF, (text + more_lines).encode())
        self._box.write(JWT_KEY, secrets.token_bytes(32), 0o600, user)

    def _stand_in_for_devices(self) -> None:
        """slurmd waits for each device of gres.conf, and exits without it. It is never shown a real one."""
        listed = re.findall(r"(?i)\b(?:File|MultipleFiles)=(\S+)", "\n".join(self._files.lines("gres.conf")))
        for path in {Path(name) for each in listed for name in expand(each.strip('"'))}:
            inside = self._box.path(path)
            if path.parts[:2] == ("/", "dev") and ".." not in path.parts and path.exists() and not inside.exists():
                make_folder(inside.parent, 0o755)
                inside.symlink_to("/dev/null")

    def _start(self, command: Sequence[str], ready: str) -> Verdict:
        self._daemon = self._box.start(command, self._log)
        return self._await(lambda: bool(re.search(ready, self.log())))

    def _await(self, is_ready: Callable[[], bool]) -> Verdict:
        for _poll in self._clock.polls(START_SECONDS, longest_pause=QUICK_POLL):
            status = self._daemon.poll()
            if is_ready():
                return Verdict.of(self.log())
            if status is not None:
                return Verdict.of(self.log(), _ending(status))
        return Verdict.of(self.log(), f"not ready after {START_SECONDS} s")


def _ending(status: int) -> str:
    return f"exit status {status}" if status >= 0 else f"signal {-status}"


@contextmanager
def shadow(
    head: Head,
    files: Files,
    binaries: Binaries | None = None,
    *,
    changes: Changes | None = None,
    users: Iterable[str] = (),
    hosts: Iterable[str] = (),
) -> Iterator[Shadow]:
    """Raises NoSandboxError on a host that cannot isolate one.

    `changes` are settings of slurm.conf. `users` and `hosts` are the names that it must know besides those in the
    files: the owners of jobs, and the addresses of dynamic nodes.
    """
    binaries = binaries or Binaries()
    folder, prefix = files.folder.resolve(), head.installation.prefix
    shown = [folder, *([Path(prefix)] if prefix else []), *conf_files.named_paths(files)]
    with sandbox(binaries, shown, own=names.FILES) as box:
        box.environment["SLURM_CONF"] = str(_SLURM_CONF)
        for path, text in names.files(files.conf, users, hosts).items():
            box.write(path, text.encode())
        make_folder(box.path(CONF_DIR), 0o755)
        for path in folder.glob("*"):
            if path.name not in files.proposed:
                box.path(CONF_DIR / path.name).symlink_to(path)
        for name, proposed in files.proposed.items():
            # An included file, which may lie anywhere, is read into the one that includes it.
            if proposed is not None and "/" not in name:
                box.write(CONF_DIR / name, proposed.encode())
        _start_munged(head, box)
        yield Shadow(head, box, files, binaries, changes or {})


def _start_munged(head: Head, box: Sandbox) -> None:
    """With a key of its own, so that nothing signed in the shadow would count in the cluster."""
    key, log = FOLDER / "munge.key", FOLDER / "munged.log"
    box.write(key, secrets.token_bytes(128), 0o600)
    make_folder(box.path(MUNGE_SOCKET.parent), 0o755)
    paths = {"key-file": key, "socket": MUNGE_SOCKET, "pid-file": FOLDER / "munged.pid", "seed-file": FOLDER / "seed"}
    munged = box.start(["munged", "--foreground", "--force", *(f"--{k}={path}" for k, path in paths.items())], log)
    for _poll in head.clock.polls(60, longest_pause=QUICK_POLL / 4):
        if box.path(MUNGE_SOCKET).exists():
            return
        if munged.poll() is not None:
            break
    raise NoSandboxError(f"munged does not start in a sandbox: {' '.join((read_text(box.path(log)) or '').split())}")
