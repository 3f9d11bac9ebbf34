"""Services, their unit files, and mounts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._host.mounts import mount_of
from ..._host.systemd import Unit
from ..outcome import Change
from .base import HEADER, Comparison, Difference, Resource, Turn
from .files import File, write

UNIT_FOLDER = "/etc/systemd/system"
SERVICE_SECONDS = 120
# A restart of one of these would fail another run's change, which would then be rolled back.
_CLUSTERS_OWN = ("slurmctld", "slurmdbd", "munge", "mariadb")
# By what is done about it: the state for systemd, and the finding.
_ACTIONS = {
    "start": ("restarted", "does not run"),
    "restart": ("restarted", "runs on outdated files"),
    "reload": ("reloaded", "lacks some of its daemons"),
    "enable": ("", "would not start at boot"),
    "stop": ("stopped", "should be switched off"),
}


@dataclass(frozen=True)
class Service(Resource):
    name: str
    reads: tuple[str, ...] = ()  # it restarts when one of these changes, or is newer than its process
    outdated: bool = False
    incomplete: bool = False  # some of its daemons are gone, and a reload starts those alone
    awaits_admission: bool = False  # it exits and tries again until its head knows this host
    running: bool = True
    only_at_boot: bool = False
    address: str = "localhost"
    port: int | None = None
    log_file: str | None = None
    turn = Turn.SERVICES

    @property
    def needs_cluster_lock(self) -> bool:
        return self.name in _CLUSTERS_OWN

    def action(self, unit: Unit, seen: Comparison) -> str:
        """One of _ACTIONS, or nothing."""
        if self.only_at_boot:
            return "" if unit.enabled else "enable"
        if not self.running:
            return "stop" if unit.active or unit.enabled else ""
        if not unit.active and not (self.awaits_admission and unit.retrying):
            return "start"
        if self.outdated or seen.rewritten.intersection(self.reads) or self._is_older_than_its_files(unit, seen):
            return "restart"
        if self.incomplete:
            return "reload"
        return "" if unit.enabled else "enable"

    def _is_older_than_its_files(self, unit: Unit, seen: Comparison) -> bool:
        """That is what an interrupted run leaves: the file written, and the service not yet restarted."""
        now = seen.machine.clock.now()
        found = filter(None, map(seen.path, self.reads))
        return unit.active and any(unit.started < each.modified <= now for each in found)

    @classmethod
    def compare_all(cls, resources: Sequence[Service], seen: Comparison) -> Iterator[Difference]:
        units = seen.machine.systemd.units([each.name for each in resources])
        if any(each.needs_reload for each in units.values()) or _rewrites_units(seen):
            yield UnitReload().compare(seen)
        for service in resources:
            if action := service.action(units[service.name], seen):
                yield Difference(service, Change(action, service.name), f"{service.name} {_ACTIONS[action][1]}")

    @classmethod
    def apply_all(cls, differences: Sequence[Difference], seen: Comparison) -> None:
        """All are started before any is waited for."""
        systemd = seen.machine.systemd
        units = systemd.units([each.resource.name for each in differences])
        for enabled in (False, True):
            wanted = [each.resource.name for each in differences if each.resource.running == enabled]
            systemd.set_enabled([name for name in wanted if units[name].enabled != enabled], enabled)
        for difference in differences:
            service = difference.resource
            # Also one that does not run is restarted: a start would wait for the unit's own next try.
            if state := _ACTIONS[difference.change.verb][0]:
                systemd.bring_to(service.name, state)
        faults: list[str] = []
        for difference in differences:
            service = difference.resource
            ran_before = units[service.name].active
            # After a fault, only one that may need its own files put back is still waited for.
            if faults and not (ran_before and seen.earlier.keys() & service.reads):
                continue
            try:
                if service.running and not service.only_at_boot and not service.awaits_admission:
                    service.require(seen, ran_before)
                seen.done.append(difference)
            except MusterError as fault:
                faults.append(str(fault))
        if faults:
            raise MusterError(". ".join([*(each.removesuffix(".") for each in faults[:-1]), faults[-1]]))

    def require(self, seen: Comparison, ran_before: bool) -> None:
        """Waits until it answers. If it does not, and it ran on the files that were replaced, those are put back."""
        try:
            self._await_answer(seen)
        except MusterError as fault:
            replaced = [path for path in self.reads if path in seen.earlier]
            if not (ran_before and replaced):
                raise
            for path in replaced:
                write(path, seen.earlier[path].content, seen.earlier[path].owner, seen.earlier[path].mode)
                seen.machine.label(path)
            seen.done[:] = [each for each in seen.done if not any(diff.name in replaced for diff in each.diffs)]
            seen.machine.systemd.reload_units()
            seen.machine.systemd.bring_to(self.name, "restarted")
            raise MusterError(
                f"{fault}. {', '.join(replaced)} is put back, and {self._after_rollback(seen)}."
            ) from None

    def _after_rollback(self, seen: Comparison) -> str:
        try:
            self._await_answer(seen)
        except MusterError:
            return "it does not come up on that either"
        return "it runs again"

    def _await_answer(self, seen: Comparison) -> None:
        log_file = Path(self.log_file) if self.log_file else None
        seen.machine.systemd.require(self.name, self.address, self.port, SERVICE_SECONDS, log_file)


@dataclass(frozen=True)
class UnitReload(Resource):
    """For a stage that writes units and lists no service. A Service sees to this itself."""

    turn = Turn.SERVICES

    @classmethod
    def compare_all(cls, resources: Sequence[UnitReload], seen: Comparison) -> Iterator[Difference]:
        if _rewrites_units(seen):
            yield resources[0].compare(seen)

    def compare(self, seen: Comparison) -> Difference:
        return Difference(self, Change("reload", "systemd's units"), "systemd has not read the newest units")

    def apply(self, seen: Comparison) -> None:
        seen.machine.systemd.reload_units()


@dataclass(frozen=True)
class Mount(Resource):
    """An NFS mount by a service, and no line of fstab, since it must try again until the server has booted too.

    Stopping the service does not unmount it.
    """

    name: str
    source: str
    target: str

    @property
    def test(self) -> str:
        """A command that fails while it is not mounted."""
        return f"/usr/bin/findmnt --noheadings --types=nfs,nfs4 --mountpoint {self.target}"

    def parts(self) -> Sequence[Resource]:
        service = [
            "Type=oneshot",
            "RemainAfterExit=yes",
            f"ExecStart=/bin/sh -c '{self.test} || mount -t nfs4 -o hard,retry=0 {self.source} {self.target}'",
            "TimeoutStartSec=120",
            "Restart=on-failure",
            "RestartSec=5",
        ]
        return [
            unit(self.name, f"Mounts {self.target}", "network-online.target", service),
            Service(self.name, outdated=not mount_of(Path(self.target)).is_remote),
        ]


def unit(
    name: str,
    description: str,
    after: str,
    service: Sequence[str],
    wanted_by: str = "multi-user.target",
    requires: str = "",
) -> File:
    lines = ["[Unit]", f"Description={description}", f"After={after}", "StartLimitIntervalSec=0"]
    lines += [f"PartOf={wanted_by}"] if wanted_by.endswith(".service") else ["Wants=network-online.target"]
    lines += [f"Requires={requires}"] if requires else []
    lines += ["", "[Service]", *service, "", "[Install]", f"WantedBy={wanted_by}"]
    return File(f"{UNIT_FOLDER}/{name}.service", HEADER + "".join(f"{line}\n" for line in lines))


def trigger(name: str, description: str, lines: Sequence[str]) -> File:
    """A unit that starts the service of its name. `name` ends in .timer, .path or .socket."""
    kind = name.rpartition(".")[2]
    text = ["[Unit]", f"Description={description}", "", f"[{kind.title()}]", *lines]
    text += ["", "[Install]", f"WantedBy={kind}s.target"]
    return File(f"{UNIT_FOLDER}/{name}", HEADER + "".join(f"{line}\n" for line in text))


def _rewrites_units(seen: Comparison) -> bool:
    return any(path.startswith(UNIT_FOLDER) for path in seen.rewritten)
