"""Each mount is a service that tries until its server answers, and no line of fstab.

Stopping the service unmounts nothing, so nothing that systemd does takes a mount from under a job.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PurePosixPath

from ..._core.errors import MusterError, some_of
from ..._core.files import digest, read_text
from ..._core.records import dataclass
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import Comparison, Difference, Resource, Turn
from ..._engine.resources.files import File
from ..._engine.resources.services import UNIT_FOLDER, unit
from ..._host.mounts import is_mounted
from .spec import DeclaredMount, MountsHost

UNITS, FSTAB = Path(UNIT_FOLDER), Path("/etc/fstab")
# For each mount that a service has made since the boot, what `mount` was given.
MOUNTED = Path("/run/muster-mounts")
_PREFIX = "muster-mount-"
_MOUNT_SECONDS = 60


def service_of(target: str) -> str:
    """The digest keeps /a-b and /a/b apart."""
    return f"{_PREFIX}{re.sub(r'[^A-Za-z0-9]+', '-', target[1:])[:100]}-{digest(target.encode())[:6]}"


def our_targets() -> list[str]:
    texts = (read_text(path) or "" for path in UNITS.glob(f"{_PREFIX}*.service"))
    return sorted(target for text in texts for target in re.findall(r"(?m)^Description=Mounts (/\S+)$", text))


def _arguments(mount: DeclaredMount) -> str:
    # Else one try of NFS takes two minutes. The last of an option counts.
    options = ",".join(filter(None, ["hard,retry=0" if mount.kind.startswith("nfs") else "", mount.options]))
    return f"-t {mount.kind} -o {options or 'defaults'} {mount.source} {mount.target}"


def _unit(mount: DeclaredMount, others: Sequence[str]) -> File:
    name, target, arguments = service_of(mount.target), mount.target, _arguments(mount)
    above = [each for each in others if PurePosixPath(each) in PurePosixPath(target).parents]
    mounting = f"mkdir -p {target} {MOUNTED} && mount {arguments} && echo {arguments} > {MOUNTED}/{name}"
    service = [
        "Type=oneshot",
        "RemainAfterExit=yes",
        *(f"ExecStartPre=/usr/bin/findmnt --noheadings --mountpoint {each}" for each in above),
        f"ExecStart=/bin/sh -fc 'findmnt --noheadings --nocanonicalize --mountpoint {target} || {{ {mounting}; }}'",
        f"TimeoutStartSec={_MOUNT_SECONDS}",
        "Restart=on-failure",
        "RestartSec=5",
    ]
    ours = (f"{service_of(each)}.service" for each in above)
    return unit(name, f"Mounts {target}", " ".join(["network-online.target", *ours]), service)


@dataclass(frozen=True)
class Mounted(Resource):
    """The kernel's table says whether it is, since a service stays active when someone unmounts it."""

    target: str
    # The host fails for it. Otherwise it goes on, and is kept closed until the service has succeeded.
    is_required: bool
    is_replaced: bool = False

    @classmethod
    def compare_all(cls, resources: Sequence[Mounted], seen: Comparison) -> Iterator[Difference]:
        units = seen.machine.systemd.units([service_of(each.target) for each in resources])
        for each in resources:
            if each.is_replaced or not is_mounted(each.target):
                yield Difference(each, Change("mount", each.target), f"{each.target} is not mounted as declared")
            elif not units[service_of(each.target)].enabled:
                yield Difference(each, Change("mount at boot", each.target), f"{each.target} is not mounted at boot")

    def apply(self, seen: Comparison) -> None:
        systemd, name = seen.machine.systemd, service_of(self.target)
        complaints = systemd.complaints_from_now(name)
        systemd.set_enabled([name], True)
        systemd.bring_to(name, "restarted")
        if systemd.await_ready(name, lambda: True, _MOUNT_SECONDS + 10) and self.is_required:
            raise MusterError(
                f"{self.target} could not be mounted, and {name} goes on trying. It said: {complaints()}."
            )


@dataclass(frozen=True)
class Unmounted(Resource):
    """Never lazily or by force: the kernel refuses while anyone has a file open there."""

    target: str
    turn = Turn.USERS  # before its unit is written anew

    def compare(self, seen: Comparison) -> Difference | None:
        finding = f"{self.target} is mounted, and not as declared"
        return Difference(self, Change("unmount", self.target), finding) if _is_ours(self.target) else None

    def apply(self, seen: Comparison) -> None:
        reply = seen.machine.runner.run(["umount", "--no-canonicalize", self.target], changing=True)
        if reply.status:
            raise MusterError(f"{self.target} stays mounted: {reply.words} Run again when nobody uses it.")
        (MOUNTED / service_of(self.target)).unlink()


@dataclass(frozen=True)
class NoService(Resource):
    """For a mount that is not ours to make any more."""

    target: str

    def compare(self, seen: Comparison) -> Difference:
        return Difference(self, Change("stop mounting", self.target), f"{self.target} would be mounted at boot")

    def apply(self, seen: Comparison) -> None:
        systemd, name = seen.machine.systemd, service_of(self.target)
        systemd.stop(name)
        systemd.set_enabled([name], False)
        (UNITS / f"{name}.service").unlink()
        systemd.reload_units()


def _is_ours(target: str) -> bool:
    return is_mounted(target) and (MOUNTED / service_of(target)).exists()


def _is_in_fstab(target: str) -> bool:
    return bool(re.search(rf"(?m)^\s*[^#\s]+\s+{re.escape(target)}/?\s", read_text(FSTAB) or ""))


@dataclass(frozen=True)
class Mounting:
    host: MountsHost
    machine: Machine

    @cached_property
    def wanted(self) -> list[DeclaredMount]:
        """Those that are ours to mount, each after the ones above it."""
        ours = (each for each in self.host.mounts or () if each.source and not _is_in_fstab(each.target))
        return sorted(ours, key=lambda each: each.target)

    @cached_property
    def dropped(self) -> list[str]:
        declared = {each.target for each in self.host.mounts or ()}
        return [] if self.host.mounts is None else [each for each in our_targets() if each not in declared]

    @cached_property
    def changed(self) -> list[str]:
        return [
            each.target
            for each in self.wanted
            if _is_ours(each.target) and read_text(MOUNTED / service_of(each.target)) != f"{_arguments(each)}\n"
        ]

    def resources(self) -> list[Resource]:
        if self.host.mounts is None:
            return []
        outdated = [*self.dropped, *self.changed]
        if outdated and (jobs := self._jobs()):
            self.machine.warnings.append(
                f"{some_of(outdated)} stays mounted as it is on {self.host.name}, where job {some_of(jobs)} may use "
                "it. Drain the node, and run site.yml again."
            )
            outdated = []
        targets = [each.target for each in self.host.mounts]
        missing = [each.target for each in self.wanted if not is_mounted(each.target)]
        for target in missing:
            self._check_hides_nothing(target, targets)
        kept = {each.target for each in self.wanted} | (set(self.dropped) - set(outdated))
        is_required = bool(missing or outdated) and not self._may_wait()
        return [
            *map(Unmounted, sorted(outdated, reverse=True)),
            *(NoService(target) for target in our_targets() if target not in kept),
            *(_unit(each, targets) for each in self.wanted),
            *(Mounted(each.target, is_required, each.target in outdated) for each in self.wanted),
        ]

    def given_up(self) -> list[Resource]:
        return [kind(target) for target in reversed(our_targets()) for kind in (Unmounted, NoService)]

    def _jobs(self) -> list[str]:
        from ..running_jobs import jobs_on_this_host

        return jobs_on_this_host() if self.host.node_services else []

    def _may_wait(self) -> bool:
        """A node that has yet to join goes on, closed. On one that works, a slip would close the whole cluster."""
        units = self.machine.systemd.units(self.host.node_services).values()
        return self.host.is_image or (bool(units) and not any(each.active or each.enabled for each in units))

    def _check_hides_nothing(self, target: str, targets: Sequence[str]) -> None:
        folder = Path(target)
        is_new = not (UNITS / f"{service_of(target)}.service").exists()
        held = folder.iterdir() if is_new and folder.is_dir() else ()
        if hidden := sorted(path.name for path in held if path.name != "lost+found" and str(path) not in targets):
            raise MusterError(
                f"{target} on {self.host.name} holds {some_of(hidden)}, which the mount would hide. "
                "Move that away, or choose another mount point in cluster_mounts."
            )
