"""What Muster asks of apt and of dnf, in the same words for both."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import field
from pathlib import Path

from .._core.errors import MusterError
from .._core.records import dataclass
from .._core.runner import Reply, Runner
from .packages import Build

INSTALL_SECONDS = 3600


@dataclass(frozen=True)
class Order:
    """One transaction. A request is a package's name, with or without a version, or the path of its file."""

    install: Sequence[str] = ()
    reinstall: Sequence[str] = ()
    remove: Sequence[str] = ()
    # What may go to make room, besides `remove`.
    may_remove: Collection[str] = ()
    # A dependency that comes from the source of one of these comes at its version, though a newer one is offered.
    pins: Sequence[Build] = ()
    # The files, among `install`, of packages whose install was cut short.
    broken: Sequence[str] = ()
    # Past holds, and downwards too.
    forced: bool = False
    offline: bool = False

    def __str__(self) -> str:
        return ", ".join(Path(request).name for request in (*self.install, *self.reinstall))


@dataclass(frozen=True)
class Effect:
    installs: dict[str, str] = field(default_factory=dict)  # name to version
    removes: list[str] = field(default_factory=list)


class WouldRemoveError(MusterError):
    def __init__(self, order: Order, names: Sequence[str]) -> None:
        listed = ", ".join(names)
        super().__init__(
            f"Installing {order} would remove {listed}, so nothing is installed. If the host can do without "
            f"{listed}, remove that yourself and run again."
        )
        self.names = names


def proxy_settings() -> dict[str, str]:
    """Those of the play's `environment`."""
    return {name: value for name, value in os.environ.items() if name.lower().endswith("_proxy")}


class PackageManager:
    suffix = ""

    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.environment = {**proxy_settings(), "DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1"}
        # A repository that is down need not be the one that has these packages, so this only adds to a later error.
        self.refresh_fault = ""

    def refresh(self) -> None:
        raise NotImplementedError

    def offers(self, names: Sequence[str]) -> list[Build]:
        """Every version that a repository has, held or not."""
        raise NotImplementedError

    def superseded_by(self, requests: Sequence[str]) -> set[str]:
        """The names whose place these packages say that they take."""
        raise NotImplementedError

    def preview(self, order: Order) -> Effect:
        raise NotImplementedError

    def carry_out(self, order: Order) -> None:
        """Raises WouldRemoveError before any change, if more would go than the order allows."""
        raise NotImplementedError

    def fetch(self, wanted: Mapping[str, str], folder: Path) -> dict[str, Path]:
        """Downloads these versions into an empty folder, checked against their keys. Gives each one's file."""
        raise NotImplementedError

    def unpack(self, file: Path, root: Path) -> None:
        """Runs no script of the package."""
        raise NotImplementedError

    def paths(self, names: Sequence[str]) -> list[Path]:
        """Those whose owner an upgrade of these installed packages resets."""
        return []

    def checked_preview(self, order: Order) -> Effect:
        effect = self.preview(order)
        if lost := sorted({*effect.removes} - {*order.remove, *order.may_remove}):
            raise WouldRemoveError(order, lost)
        return effect

    def _run(self, command: Sequence[str], changing: bool = False, stdin: str = "") -> Reply:
        seconds = INSTALL_SECONDS if changing else 600
        return self.runner.run(command, changing=changing, stdin=stdin, environment=self.environment, timeout=seconds)

    def _failure(self, what: str, words: str) -> MusterError:
        return MusterError(f"{what} failed: {words[-1000:]}{self.refresh_fault}")
