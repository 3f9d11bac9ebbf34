"""The session's job: runs the app, says where it listens while it does, and leaves no process behind."""

from __future__ import annotations

import os
import pwd
import secrets
import select
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..._core import stored
from ..._core.clock import Clock
from ..._core.errors import MusterError, NoAnswerError
from ..._core.files import write_atomically
from ..._core.runner import Runner
from . import login_check, processes
from .connecting import new_vnc_password
from .door import Door
from .prefix import Prefix
from .session import CONNECTION, CONNECTION_FORMAT, ENDING, ENDING_FORMAT, VNC_PASSWORD, Connection, Ending, Session

_TRIES, _START_SECONDS, _ANSWER_SECONDS = 5, 900, 300
_NOVNC = "/usr/share/novnc"
# From the login node's shell or from our own call of sbatch, and wrong here.
_DROPPED = ("LC_ALL", "SLURM_TIME_FORMAT", "SLURM_BITSTR_LEN", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER", "DISPLAY")
# A port is asked of this process, which keeps it from other sessions. Answers are a line each, and values end in NUL.
_WRAPPER = r"""
get_port() { printf 'port\0' >&"$MUSTER_ASK"; local port; read -r port <&"$MUSTER_ANSWER"; echo "$port"; }
get_password() { head -c 8192 /dev/urandom | LC_ALL=C tr -dc A-Za-z0-9 | cut -c "1-${1:-16}"; }
get_ip() { hostname -I | cut -d ' ' -f 1; }
export -f get_port get_password get_ip
muster_command=("$@")
set --
source ./before.sh
for muster_name in $MUSTER_WANTED; do printf '=%s=%s\0' "$muster_name" "${!muster_name-}"; done >&"$MUSTER_ASK"
muster_kept=
for muster_name in $MUSTER_WANTED $MUSTER_PRIVATE; do
    printf -v muster_kept '%s %s=%q' "$muster_kept" "$muster_name" "${!muster_name-}"
done
export MUSTER_KEPT="export $muster_kept"
exec "${muster_command[@]}"
"""
# The user's profile runs first, and may set a PASSWORD or an XDG_RUNTIME_DIR of its own.
_LOGIN_SHELL = ("bash", "-l", "-c", 'eval "$MUSTER_KEPT"; unset MUSTER_KEPT; source "$0"')


class _PortTakenError(MusterError):
    pass


class _StoppedError(MusterError):
    pass


class SessionJob:
    def __init__(self, session: Session, address: str, runner: Runner, clock: Clock) -> None:
        self._session, self._address, self._runner, self._clock = session, address, runner, clock
        self._ports, self._displays = processes.Ports(*session.metadata.ports), processes.Displays()
        self._children: dict[int, subprocess.Popen[bytes]] = {}
        self._variables: dict[str, str] = {}
        self._unread = b""
        self._door, self._door_port, self._runtime = Door(session, runner, self._secrets), 0, Path()
        # The scripts write to _ask and read from _answer. This process has the other ends.
        self._asked, self._ask = os.pipe()
        self._answer, self._answered = os.pipe()

    def run(self) -> int:
        os.chdir(self._session.folder)
        processes.adopt_orphans()
        signal.signal(signal.SIGTERM, _stop)
        with tempfile.TemporaryDirectory(prefix="muster-app-") as runtime:
            try:
                self._runtime, self._door_port = Path(runtime), self._ports.claim()
                self._door.open(self._door_port, self._runtime, self._clock)
                status, why = self._serve(self._environment(runtime))
            except (MusterError, OSError) as fault:
                status, why = 0 if isinstance(fault, _StoppedError) else 1, str(fault)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            try:
                self._announce(None)
                stored.save(Path(ENDING), ENDING_FORMAT, Ending(self._without_secrets(why)))
            finally:
                processes.end_descendants(self._clock)
        return status

    def _serve(self, environment: dict[str, str]) -> tuple[int, str]:
        """Runs the app until it ends. It is started again if another program takes its port first."""
        for _try in range(_TRIES):
            self._variables, self._children = {}, {}
            try:
                web = self._session.app.type == "web"
                return self._watch(self._start_web(environment) if web else self._start_desktop(environment))
            except _PortTakenError:
                processes.end_descendants(self._clock)
        raise MusterError(f"another program took its port, {_TRIES} times")

    def _environment(self, runtime: str) -> dict[str, str]:
        account = pwd.getpwuid(os.getuid())
        kept = {name: value for name, value in os.environ.items() if name not in _DROPPED}
        if not Path(kept.get("SLURM_CONF", "/")).exists():
            del kept["SLURM_CONF"]
        return {
            "LANG": "C.UTF-8",
            **kept,
            **{"HOME": account.pw_dir, "USER": account.pw_name, "LOGNAME": account.pw_name, "SHELL": account.pw_shell},
            **{"HOST": socket.gethostname(), "PROXY_BASE_PATH": "", "XDG_RUNTIME_DIR": runtime},
            **{"SERVER_SESSION_INFO": "server_session_info.json", "VNC_SESSION_INFO": "VNC_SESSION_INFO"},
            **self._session.metadata.attributes,
            **{"MUSTER_ASK": str(self._ask), "MUSTER_ANSWER": str(self._answer), "MUSTER_WANTED": ""},
        }

    def _start_web(self, environment: dict[str, str]) -> Connection:
        wanted = sorted({"HOST", *self._session.app.variables})
        names = {"MUSTER_WANTED": " ".join(wanted), "MUSTER_PRIVATE": "XDG_RUNTIME_DIR"}
        self._start_script({**environment, **names}, [*_LOGIN_SHELL, "./script.sh"])
        for _poll in self._clock.polls(_START_SECONDS, longest_pause=0):
            ended = self._answer_scripts(0.5)
            if len(self._variables) == len(wanted):
                break
            if ended is not None:
                raise MusterError(self._exit_words("its script before", ended))
        port = self._variables.get("PORT", "")
        if not (port.isdecimal() and 0 < int(port) < 65536):
            raise MusterError(f"its script before set PORT to {port!r}, which is no port")
        self._door.prefix = Prefix.of(self._session.app.connect, self._variables)
        return Connection(self._address, int(port), door=self._door_port)

    def _start_desktop(self, environment: dict[str, str]) -> Connection:
        runtime, vnc_port, port = Path(environment["XDG_RUNTIME_DIR"]), self._ports.claim(), self._ports.claim()
        new_vnc_password(runtime, self._runner)
        # An entry for any address and any display.
        fields = (b"", b"", b"MIT-MAGIC-COOKIE-1", secrets.token_bytes(16))
        write_atomically(
            runtime / "Xauthority", b"\xff\xff" + b"".join(struct.pack("!H", len(f)) + f for f in fields), 0o600
        )
        reading_end, writing_end = os.pipe()
        display = self._displays.claim()
        server = [shutil.which("Xtigervnc") or "Xvnc", f":{display}", "-displayfd", str(writing_end)]
        server += ["-auth", str(runtime / "Xauthority"), "-nolisten", "tcp", "-nolisten", "local"]
        server += ["-localhost", "-rfbport", str(vnc_port), "-SecurityTypes", "VncAuth", "-geometry", "1280x800"]
        self._spawn([*server, "-PasswordFile", str(runtime / VNC_PASSWORD)], environment, [writing_end])
        os.close(writing_end)
        with os.fdopen(reading_end) as stream:
            said = stream.readline().strip() if select.select([reading_end], [], [], _START_SECONDS)[0] else ""
        if not said:
            self._check_not_taken(vnc_port)
            raise MusterError(self._exit_words("the X server", 1))
        # `xhost +` in a profile switches the cookie off. This socket is the only way in, and its mode still holds.
        processes.display_socket(display).chmod(0o700)
        own = {
            "DISPLAY": f":{display}",
            "XAUTHORITY": str(runtime / "Xauthority"),
            "ICEAUTHORITY": str(runtime / "ICEauthority"),
        }
        own["MUSTER_PRIVATE"] = " ".join([*own, "XDG_RUNTIME_DIR"])
        # By its full path, since conda brings a D-Bus of its own that does not work.
        self._start_script({**environment, **own}, ["/usr/bin/dbus-run-session", "--", *_LOGIN_SHELL, "./xstartup"])
        places = [f"127.0.0.1:{port}", f"127.0.0.1:{vnc_port}"]
        self._spawn(["websockify", "--web", _NOVNC, "--heartbeat", "30", *places], environment, [])
        return Connection(self._address, port, vnc_port=vnc_port, display=display, door=self._door_port)

    def _watch(self, connection: Connection) -> tuple[int, str]:
        """Keeps the connection file up to date until the app ends. Gives its exit status, and that in words."""
        port, seen, was_ready = connection.port, set[str](), False
        deadline: float | None = None  # while a listener has yet to be tried
        while (ended := self._answer_scripts(2 if was_ready else 0.3)) is None:
            if (sockets := processes.listeners(port)) != seen:
                seen, deadline = sockets, None
                self._announce(None)
                if sockets and processes.are_ours(sockets):
                    deadline = self._clock.monotonic() + _ANSWER_SECONDS
                elif not was_ready:
                    self._check_not_taken(port)
            if deadline is not None and self._has_passed_login_check(connection, deadline):
                self._announce(connection)
                was_ready, deadline = True, None
        if not was_ready:
            self._check_not_taken(port)
        return ended, self._exit_words("the app", ended)

    def _announce(self, connection: Connection | None) -> None:
        self._door.leads_to = connection
        if connection:
            stored.save(Path(CONNECTION), CONNECTION_FORMAT, connection)
        else:
            Path(CONNECTION).unlink(missing_ok=True)

    def _secrets(self) -> dict[str, str]:
        if self._session.app.type == "web":
            return self._variables
        return {"PASSWORD": new_vnc_password(self._runtime, self._runner)}

    def _has_passed_login_check(self, connection: Connection, deadline: float) -> bool:
        """Whether the app refuses a visitor with no password.

        It is False while the app gives no answer, and raises if the visitor gets in.
        """
        try:
            if connection.vnc_port:
                login_fault = login_check.desktop_fault(connection.vnc_port)
            else:
                login_fault = login_check.web_app_fault(self._address, self._session.app.connect, self._variables)
        except NoAnswerError as fault:
            if self._clock.monotonic() < deadline:
                return False
            raise MusterError(f"it was stopped, since it gave no answer for {_ANSWER_SECONDS} s: {fault}") from None
        if login_fault:
            raise MusterError(
                f"it was stopped, since it let in a visitor who has no password: {login_fault}. "
                "Look for a setting of yours that switches its login off, or tell your admin"
            )
        return True

    def _check_not_taken(self, port: int) -> None:
        if (sockets := processes.listeners(port)) and not processes.are_ours(sockets):
            raise _PortTakenError

    def _answer_scripts(self, seconds: float) -> int | None:
        """Answers the scripts. Gives the exit status, once one of the programs that we started has ended."""
        ended = processes.reap()
        for pid in ended.keys() & self._children.keys():
            self._children[pid].returncode = ended[pid]
        if select.select([self._asked], [], [], seconds)[0]:
            *messages, self._unread = (self._unread + os.read(self._asked, 65536)).split(b"\0")
            for message in map(os.fsdecode, messages):
                if message == "port":
                    os.write(self._answered, f"{self._ports.claim()}\n".encode())
                else:
                    name, _equals, value = message[1:].partition("=")
                    self._variables[name] = value
        return next((child.returncode for child in self._children.values() if child.returncode is not None), None)

    def _start_script(self, environment: dict[str, str], command: Sequence[str]) -> None:
        self._spawn(["bash", "-c", _WRAPPER, "bash", *command], environment, [self._ask, self._answer])

    def _spawn(self, command: Sequence[str], environment: dict[str, str], descriptors: Sequence[int]) -> None:
        # pylint: disable-next=consider-using-with
        child = subprocess.Popen(command, env=environment, pass_fds=descriptors, stdin=subprocess.DEVNULL)
        self._children[child.pid] = child

    def _exit_words(self, what: str, status: int) -> str:
        return f"{what} exited with status {status}: {' | '.join(self._session.output(3)) or 'no output'}"

    def _without_secrets(self, text: str) -> str:
        for name, value in self._variables.items():
            if value and name not in ("HOST", "PORT"):
                text = text.replace(value, "(hidden)")
        return text[-1000:]


def _stop(number: int, frame: Any) -> None:
    raise _StoppedError("it was stopped, or reached its time limit")
