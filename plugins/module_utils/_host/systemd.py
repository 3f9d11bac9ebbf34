"""Services, through systemctl and the journal."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, timezone
from pathlib import Path

from .._core.clock import Clock
from .._core.errors import MusterError
from .._core.records import dataclass
from .._core.runner import Runner
from .network import connection_fault

PROPERTIES = (
    "ActiveState,SubState,UnitFileState,ActiveEnterTimestamp,ActiveEnterTimestampMonotonic,NeedDaemonReload,Job,MainPID"
)
_TIME = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)(\.\d+)? UTC$")
_COMPLAINT = re.compile(r"\b(fatal|error)\b.*", re.IGNORECASE)
_LOG_TAIL_BYTES = 256 * 1024


@dataclass(frozen=True)
class Unit:
    active: bool = False
    failing: bool = False  # dead, or between two tries
    retrying: bool = False
    enabled: bool = False
    started: float = 0
    needs_reload: bool = False
    busy: bool = False
    masked: bool = False
    pid: int = 0


class Systemd:
    def __init__(self, runner: Runner, clock: Clock) -> None:
        self._runner = runner
        self.clock = clock

    def units(self, names: Sequence[str]) -> dict[str, Unit]:
        if not names:
            return {}
        command = ["systemctl", "show", "--timestamp=us+utc", f"--property={PROPERTIES}", *names]
        # Before systemd 251, `show` ignores --timestamp, and prints whole seconds in the local time zone.
        reply = self._runner.run(command, environment={"TZ": "UTC0"})
        if reply.status:
            raise MusterError(f"`systemctl show {' '.join(names)}` failed: {reply.words}")
        # In this order, a delay between the two readings makes no process look older than its files.
        uptime = self.clock.monotonic()
        booted = self.clock.now() - uptime
        return {name: _unit(block, booted) for name, block in zip(names, reply.stdout.strip().split("\n\n"))}

    def unit(self, name: str) -> Unit:
        return self.units([name])[name]

    def stop(self, name: str) -> None:
        self._runner.output(["systemctl", "stop", name], changing=True, timeout=300)

    def restart_if_running(self, name: str) -> None:
        self._runner.output(["systemctl", "try-restart", name], changing=True)

    def start(self, name: str) -> None:
        """Returns early: `await_ready` says how it went."""
        self._runner.output(["systemctl", "start", "--no-block", name], changing=True)

    def bring_to(self, name: str, state: str) -> None:
        """`state` is started, restarted, reloaded or stopped. Only a stop is waited for."""
        if state == "stopped":
            self.stop(name)
        else:
            self._runner.output(["systemctl", state.removesuffix("ed"), "--no-block", name], changing=True)

    def set_enabled(self, names: Sequence[str], enabled: bool) -> None:
        """In one command, since systemd reads all its units again after each."""
        if masked := [name for name, unit in self.units(names if enabled else []).items() if unit.masked]:
            self._runner.output(["systemctl", "unmask", *masked], changing=True)
        if names:
            self._runner.output(["systemctl", "enable" if enabled else "disable", *names], changing=True)

    def reload_units(self) -> None:
        self._runner.output(["systemctl", "daemon-reload"], changing=True)

    def restart(self, name: str) -> None:
        self.stop(name)
        self.start(name)

    def await_ready(self, name: str, answers: Callable[[], bool], timeout: float) -> str:
        """Nothing once the service answers, else what became of it."""
        for _poll in self.clock.polls(timeout, longest_pause=0.5):
            unit = self.unit(name)
            if unit.failing and not unit.busy:
                return "exited"
            if unit.active and not unit.busy and answers():
                return ""
        return f"gave no answer within {timeout:g} s"

    def complaints_from_now(
        self, name: str, log_file: Path | None = None, ago: float = 0, ignoring: str = ""
    ) -> Callable[[], str]:
        """A function that gives the daemon's own error lines since this moment, with no full stop at their end."""
        since = self.clock.now() - ago
        offset = log_file.stat().st_size if log_file and log_file.is_file() and not ago else 0

        def complaints() -> str:
            # The journal may not yet have read a dying daemon's last line.
            self._runner.run(["journalctl", "--sync"])
            journal = ["journalctl", "--quiet", "--output=cat", "--lines=500", f"--since=@{since:.6f}"]
            lines = self._runner.run([*journal, f"--unit={name}"]).stdout.splitlines()
            # A line that the journal reads after its writer has ended belongs to no unit.
            unplaced = self._runner.run([*journal, f"--identifier={name}"]).stdout.splitlines()
            logged = _tail(log_file, offset) if log_file and log_file.is_file() else []
            found = [match[0].strip() for match in map(_COMPLAINT.search, logged + unplaced + lines) if match]
            found = [line for line in found if not (ignoring and ignoring in line)]
            fatal = next((at for at, line in enumerate(found) if line.startswith("fatal")), len(found))
            return (
                " | ".join(list(dict.fromkeys(found[: fatal + 1]))[-6:] or lines[-4:])
                or f"nothing; see journalctl -u {name}"
            ).rstrip(".")

        return complaints

    def require(self, name: str, address: str, port: int | None, timeout: float, log_file: Path | None) -> None:
        """For a service that has just been started."""
        complaints = self.complaints_from_now(name, log_file, ago=120)
        if outcome := self.await_ready(name, lambda: not (port and connection_fault(address, port)), timeout):
            raise MusterError(f"{name} {outcome}. It said: {complaints()}")


def _started(shown: Mapping[str, str], booted: float) -> float:
    """When the unit last became active, to a fraction of a second: a file is often written in that same second."""
    entered = _TIME.search(shown.get("ActiveEnterTimestamp", ""))
    if not entered:
        return 0
    second = datetime.strptime(entered[1], "%Y-%m-%d %H:%M:%S").replace(tzinfo=timezone.utc).timestamp()
    if entered[2]:
        return second + float(entered[2])
    exact = booted + int(shown.get("ActiveEnterTimestampMonotonic") or 0) / 1e6
    # If the clock has been set since, the two disagree, and the files' times are those of the earlier clock.
    return exact if second <= exact < second + 1 else second + 1


def _unit(block: str, booted: float) -> Unit:
    shown = dict(line.split("=", 1) for line in block.splitlines())
    return Unit(
        active=shown["ActiveState"] in ("active", "reloading"),
        failing=shown["ActiveState"] in ("failed", "inactive") or shown["SubState"].startswith("auto-restart"),
        retrying=shown["SubState"].startswith("auto-restart"),
        enabled=shown.get("UnitFileState") in ("enabled", "alias"),
        started=_started(shown, booted),
        needs_reload=shown.get("NeedDaemonReload") == "yes",
        busy=bool(shown.get("Job")),
        masked=shown.get("UnitFileState") == "masked",
        pid=int(shown.get("MainPID") or 0),
    )


def _tail(log_file: Path, offset: int) -> list[str]:
    with log_file.open("rb") as stream:
        stream.seek(max(offset, log_file.stat().st_size - _LOG_TAIL_BYTES))
        # An entry starts with its time in brackets, and may go on over several lines.
        return [" ".join(entry.split()) for entry in stream.read().decode(errors="replace").split("\n[")]
