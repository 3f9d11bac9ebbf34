"""A place to run programs that reach nothing of the host: no network, socket, process or writable file.

Its first process only reads a pipe from ours. However ours ends, the kernel then kills all that runs in the sandbox,
and frees its files, which are in memory.
"""

from __future__ import annotations

import os
import pwd
import re
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

from ...._core.errors import MusterError
from ...._core.files import make_folder, read_text, write_atomically
from ...._core.runner import SYSTEM_PATH, Reply, Runner
from . import view
from .view import Binaries, below

# Every host has this folder, and a shadow needs nothing in it. It is covered only in the sandbox's own namespace.
_ROOT = Path("/dev/shm")
_ENVIRONMENT = {"PATH": SYSTEM_PATH, "LC_ALL": "C"}
_NAMESPACES = ("--mount", "--net", "--pid", "--ipc", "--uts")
# Enough for a daemon to change its user and make its folders, and nothing to mount or leave a chroot with.
_CAPABILITIES = "-all,+setuid,+setgid,+chown,+dac_override,+fowner,+kill"
_STOP_SECONDS = 30
# The scripts are fixed, and all that varies is an argument.
# /proc is still the host's, so this says the id by which we know the process.
_FIRST = 'read -r pid rest < /proc/self/stat; echo "$pid"; read -r nothing'
_START = """
mount -t tmpfs -o mode=755 shadow "$1"
ip link set lo up
# getaddrinfo gives no address at all to a host that has only 127.0.0.1 and ::1.
ip address add 127.0.0.2/8 dev lo
ip address add fd00::2/128 dev lo 2>/dev/null || true
"""
# These two call the kernel themselves, since a process for each of some fifty mounts costs more than all the rest.
_MOUNT = """
import ctypes, os, sys
READ_ONLY, NO_SETUID, REMOUNT, BIND, RECURSIVE = 1, 2, 32, 4096, 16384
libc = ctypes.CDLL(None, use_errno=True)
def mounts(source, point, flags, kind=None):
    return not libc.mount(os.fsencode(source), os.fsencode(point), kind, ctypes.c_ulong(flags), None)
def fail(point):
    sys.exit(f"mounting {point}: {os.strerror(ctypes.get_errno())}")
"""
_BIND = f"""{_MOUNT}
proc, *paths = sys.argv[1:]
os.mkdir(proc)
# A container whose /proc is partly masked may not mount another.
if not mounts("proc", proc, 0, b"proc"):
    paths += ["/proc", proc]
for source, point in zip(paths[::2], paths[1::2]):
    if not mounts(source, point, BIND | RECURSIVE):
        fail(point)
"""
_SEAL = f"""{_MOUNT}
import errno
for point in filter(os.path.exists, sys.argv[1:]):
    kept = os.statvfs(point).f_flag & (os.ST_NODEV | os.ST_NOEXEC)
    # One that a later mount covers cannot be reached, and its path is then no mount point.
    if not mounts("none", point, REMOUNT | BIND | READ_ONLY | NO_SETUID | kept) and ctypes.get_errno() != errno.EINVAL:
        fail(point)
"""
_ANY_ADDRESS = """
ip route add local default dev lo
ip -6 route add local default dev lo 2>/dev/null || true
"""
_LISTEN = """
import signal, socket, sys
both = socket.has_dualstack_ipv6()
family = socket.AF_INET6 if both else socket.AF_INET
held = [socket.create_server(("", int(port)), family=family, dualstack_ipv6=both) for port in sys.argv[1:]]
signal.pause()
"""
_SEND = """
import socket, sys
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
    connection.sendall(bytes.fromhex(sys.stdin.read()))
"""
_DEVICES = tuple(Path("/dev", name) for name in ("null", "zero", "random", "urandom"))


class NoSandboxError(MusterError):
    """This host cannot isolate a shadow, which says nothing about Slurm."""


class Sandbox(Runner):
    """Runs commands inside, so a driver can be given it as its runner."""

    def __init__(self, pid: int, namespaces: Sequence[str], stack: ExitStack) -> None:
        super().__init__(lambda line: None)
        self._pid, self._stack = pid, stack
        self._enter = ["nsenter", f"--target={pid}", *namespaces]
        # For every command, over what its caller gives.
        self.environment: dict[str, str] = {}

    def path(self, inside: Path) -> Path:
        """How this process reaches a file of the sandbox's own. Links in it would lead to the host's."""
        return below(Path(f"/proc/{self._pid}/root"), below(_ROOT, inside))

    def write(self, inside: Path, content: bytes, mode: int = 0o644, owner: str | None = None) -> None:
        make_folder(self.path(inside.parent), 0o755)
        write_atomically(self.path(inside), content, mode, owner)

    def run(
        self,
        command: Sequence[str],
        *,
        changing: bool = False,
        stdin: str = "",
        environment: Mapping[str, str] | None = None,
        timeout: float = 60,
    ) -> Reply:
        environment = {**_ENVIRONMENT, **(environment or {}), **self.environment}
        return super().run(self._confined(command), stdin=stdin, environment=environment, timeout=timeout)

    def as_user(self, user: str, command: Sequence[str]) -> list[str]:
        try:
            account = pwd.getpwnam(user)
        except KeyError:
            raise MusterError(f"There is no user {user} on this host. Run site.yml on it.") from None
        return ["setpriv", f"--reuid={account.pw_uid}", f"--regid={account.pw_gid}", "--clear-groups", *command]

    def start(self, command: Sequence[str], log: Path) -> subprocess.Popen[bytes]:
        """Starts a daemon that stays in the foreground. It ends with the sandbox."""
        self.write(log, b"")
        with self.path(log).open("ab") as stream:
            daemon = subprocess.Popen(
                # If memory runs short, the kernel is to end this, and not the real daemon or a job.
                ["choom", "-n", "1000", "--", *self._confined(command)],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=stream,
                env={**_ENVIRONMENT, **self.environment},
            )
        self._stack.callback(_reap, daemon)
        return daemon

    def keep_waiting(self, ports: Iterable[int]) -> None:
        """Whoever calls one of these ports, at any address, reaches a socket in the sandbox that never answers."""
        self._set_up(_shell(_ANY_ADDRESS))
        command = [*self._enter, *_python(_LISTEN), *map(str, ports)]
        nowhere = subprocess.DEVNULL
        listener = subprocess.Popen(command, stdin=nowhere, stdout=nowhere, stderr=nowhere, env=_ENVIRONMENT)
        self._stack.callback(_reap, listener)

    def send(self, port: str, message: bytes) -> None:
        """To a daemon in the sandbox, if one listens there."""
        super().run([*self._enter, *_python(_SEND), port], stdin=message.hex())

    def _confined(self, command: Sequence[str]) -> list[str]:
        limits = ["--no-new-privs", "--inh-caps=-all", f"--bounding-set={_CAPABILITIES}"]
        return [*self._enter, "chroot", str(_ROOT), "setpriv", *limits, *command]

    def furnish(self, binaries: Binaries, wanted: Iterable[Path], own: Collection[Path]) -> None:
        self._set_up(_shell(_START), _ROOT)
        shown = view.shown_paths(path for path in wanted if path not in _DEVICES)
        real = [path for path in shown if shown[path] == path]
        mounts = {path: below(view.HOST, path) for path in real}
        mounts.update({path: path for path in (Path("/sys"), *_DEVICES)})
        if binaries.unpacked:
            mounts[binaries.unpacked] = view.UNPACKED
        for source, inside in mounts.items():
            if source.is_dir():
                make_folder(self.path(inside), 0o755)
            else:
                self.write(inside, b"")
        for folder in ("/tmp", "/dev/shm", "/var/tmp"):
            make_folder(self.path(Path(folder)), 0o1777)
        make_folder(self.path(Path("/run")), 0o755)
        self.path(Path("/var/run")).symlink_to("../run")
        view.lay_out(self.path(Path("/")), shown, binaries, own)
        masks = [(Path("/dev/null"), below(view.HOST, each)) for each in _sockets_in(real)]
        pairs = [(source, below(_ROOT, inside)) for source, inside in (*mounts.items(), *masks)]
        self._set_up(_python(_BIND), _ROOT / "proc", *(path for pair in pairs for path in pair))
        points = (point for point in mount_points(self._read("mountinfo")) if _ROOT in point.parents)
        self._set_up(_python(_SEAL), *points)

    def _read(self, name: str) -> str:
        return os.fsdecode(Path(f"/proc/{self._pid}/{name}").read_bytes())

    def _set_up(self, script: Sequence[str], *paths: Path) -> None:
        reply = super().run([*self._enter, *script, *map(str, paths)], timeout=120)
        if reply.status:
            raise NoSandboxError(f"No sandbox can be set up: {reply.words}")


def _shell(script: str) -> list[str]:
    return ["sh", "-ec", script, "sandbox"]


def _python(script: str) -> list[str]:
    return [sys.executable, "-I", "-S", "-c", script]


def mount_points(mountinfo: str) -> list[Path]:
    points = (line.split(" ")[4] for line in mountinfo.split("\n") if line)
    return [Path(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), each)) for each in dict.fromkeys(points)]


def _sockets_in(shown: Collection[Path]) -> list[Path]:
    """Some servers keep their socket beside their program, as under /opt."""
    listed = re.findall(r"(?m)^(?:\S+ +){7}(/.*)$", read_text(Path("/proc/net/unix")) or "")
    # Only those in view are looked at, since another may be on a mount that hangs.
    inside = (path for path in map(Path, set(listed)) if any(each in path.parents for each in shown))
    real = {path.resolve() for path in inside if path.is_socket()}
    return [path for path in real if any(each in path.parents for each in shown)]


@contextmanager
def sandbox(binaries: Binaries, shown: Iterable[Path] = (), own: Collection[Path] = ()) -> Iterator[Sandbox]:
    """It sees /usr, /etc, /opt and `shown`, read-only. The paths in `own` are left for the caller to write."""
    if os.geteuid():
        raise NoSandboxError("No sandbox can be set up, since this is not root.")
    is_privileged = _may_make_namespaces()
    namespaces = _NAMESPACES if is_privileged else ("--user", *_NAMESPACES)
    command = ["unshare", *namespaces, "--fork", "--kill-child", "sh", "-c", _FIRST]
    pipe = subprocess.PIPE
    first = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, env=_ENVIRONMENT, cwd="/")
    with ExitStack() as daemons:
        try:
            said = first.stdout.readline().decode(errors="replace").strip() if first.stdout else ""
            if not said.isdecimal():
                raise NoSandboxError(f"No sandbox can be set up: {said or 'unshare ended'}")
            if not is_privileged:
                _keep_ids(int(said))
            made = Sandbox(int(said), namespaces, daemons)
            made.furnish(binaries, shown, own)
            yield made
        finally:
            _reap(first)


@cache
def _may_make_namespaces() -> bool:
    """Root in a container may do so only inside a user namespace, which some real hosts forbid."""
    probe = ["unshare", *_NAMESPACES, "--fork", "ip", "link", "set", "lo", "up"]
    return not Runner(lambda line: None).run(probe).status


def _keep_ids(pid: int) -> None:
    """Every user stays who they are. With root alone mapped, slurmctld could not become SlurmUser."""
    for name in ("uid_map", "gid_map"):
        ours = map(str.split, Path("/proc/self", name).read_text(encoding="ascii").splitlines())
        try:
            same = "".join(f"{first} {first} {count}\n" for first, outer, count in ours)
            Path(f"/proc/{pid}/{name}").write_text(same, encoding="ascii")
        except OSError as error:
            raise NoSandboxError(f"No sandbox can be set up: writing {name}: {error.strerror}") from error


def _reap(process: subprocess.Popen[bytes]) -> None:
    """Closes its input, and waits for its end."""
    try:
        process.communicate(timeout=_STOP_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
