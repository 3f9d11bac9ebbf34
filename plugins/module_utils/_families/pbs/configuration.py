"""Brings the queues and the server's attributes to pbs_queues and pbs_server_settings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path

from ..._core.errors import MusterError, did_you_mean, some_of
from ..._drivers.pbs.attributes import Attributes, entries
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.values import quoted
from ..._engine.joining.granted import Grant, Granted, plan
from ..._engine.joining.locking import cluster_lock
from ..._engine.mass_removal import Removal, check_everyday
from ..._engine.outcome import Change, Diff, Outcome
from .access import HOSTS, plan_access
from .job_hazards import JobHazards, Objects
from .server import wanted_resources
from .spec import PbsHost

# Only at its creation, so that qstop and qdisable hold.
_NEW_QUEUE = {"queue_type": "Execution", "enabled": "True", "started": "True"}
_SERVER = "server"
_OLD_LIMITS = ("max_running", "max_user_r", "max_group_r", "max_queuable")
_NEW_LIMITS = ("max_run", "max_run_res", "max_run_soft", "max_run_res_soft")


class Configuration:
    """What the server has now, and what is due. Making one changes nothing."""

    def __init__(self, pbs: Pbs, head: PbsHost, record: Granted) -> None:
        self._pbs, own = pbs, head.own
        self._allows_removals = own.allow_removals
        declared = [own.server_settings or {}, *(own.queues or {}).values()]
        named = {key.partition(".")[2] for each in declared for key in each} - {""}
        listing, self._resources = pbs.settings(sorted(named))
        defined = set(map(str.lower, self._resources))
        self._resources |= {
            name: each for name, each in wanted_resources(vars(own)).items() if name.lower() not in defined
        }
        self._schedulers = listing["Sched"]
        self.before = Objects(next(iter(listing["Server"].values())), listing["Queue"])
        of_queue, of_server = Attributes("queue", self._resources), Attributes(_SERVER, self._resources)

        queues = own.queues and {
            name: of_queue.checked(given, f"The queue {name} of pbs_queues") for name, given in own.queues.items()
        }
        self._granted_queues = record.read("queue")
        self.queues = plan(queues, self.before.queues, self._granted_queues, of_queue.same, _NEW_QUEUE)

        settings = own.server_settings and of_server.checked(own.server_settings, "pbs_server_settings")
        plain = None if settings is None else {_SERVER: {k: v for k, v in settings.items() if k != HOSTS}}
        self._granted_server = record.read(_SERVER)
        self.server = plan(plain, {_SERVER: self.before.server}, self._granted_server, of_server.same)
        changes = self.server.change.get(_SERVER, {})
        self.access = plan_access(pbs, _updated(self.before.server, changes), settings, head.logins, record.read(HOSTS))
        self._server_changes = {**changes, **self.access.switches}
        self.after = self._as_planned()

    def _as_planned(self) -> Objects:
        queues = {
            name: _updated(has, self.queues.change.get(name, {}))
            for name, has in self.before.queues.items()
            if name not in self.queues.delete
        }
        queues |= {name: _updated(_NEW_QUEUE, given) for name, given in self.queues.create.items()}
        server, hosts = _updated(self.before.server, self._server_changes), self.access.hosts
        if hosts:
            staying = [each for each in entries(server.get(HOSTS)) if each not in hosts.delete]
            server[HOSTS] = ",".join([*staying, *hosts.create])
        return Objects(server, queues)

    @property
    def is_due(self) -> bool:
        return self.before != self.after

    def _removals(self) -> list[Removal]:
        def settings(*kinds: Mapping[str, Grant]) -> list[str]:
            grants = (each for kind in kinds for each in kind.items() if each[0] not in self.queues.delete)
            return [f"{key} of {name}" for name, grant in grants for key in grant.attributes]

        had, stays = (
            settings(self._granted_queues, self._granted_server),
            settings(self.queues.after, self.server.after),
        )
        return [
            Removal.between("PBS queues", self.before.queues, self.after.queues),
            Removal.between("PBS settings", had, stays),
        ]

    def check(self) -> None:
        """Refuses what PBS would refuse half way, and what would harm a job."""
        if not self.is_due:
            return
        if not self._allows_removals:
            check_everyday(self._removals())
        jobs, unreadable = self._pbs.jobs()
        hazards = JobHazards(self.before, self.after, self._schedulers, self._resources, jobs, self._pbs.vnodes())
        known = set(_contradictions(self.before))
        faults = [*(each for each in _contradictions(self.after) if each not in known), *hazards.refusals()]
        if unreadable and (self.queues.change or self.queues.delete or self.server):
            faults.append(
                f"What qstat prints for job {some_of(unreadable)} cannot be read. Run again when it has ended."
            )
        if faults:
            raise MusterError(f"Refused: {some_of(faults, 5, ' ')}")

    def apply(self) -> None:
        hosts = self.access.hosts
        directives = [f"create queue {name} {_listed(self.after.queues[name])}" for name in self.queues.create]
        for name, changes in self.queues.change.items():
            directives += _changing(f"queue {name}", changes)
        directives += [f"set server {HOSTS}+={quoted(name)}" for name in hosts.create]
        self._pbs.direct(directives)
        # Each part needs the one before it: a default queue must exist, and a host be listed before the list counts.
        self._pbs.direct(_changing(_SERVER, self._server_changes))
        leaving = [f"set server {HOSTS}-={quoted(name)}" for name in hosts.delete]
        self._pbs.direct([*leaving, *(f"delete queue {name}" for name in self.queues.delete)])

    def outcome(self) -> Outcome:
        outcome = Outcome(warnings=self.access.warnings)
        for subject, old, new in self._differing():
            keys = [key for key in {**(old or {}), **(new or {})} if (old or {}).get(key) != (new or {}).get(key)]
            if old is None or new is None:
                outcome.changes.append(Change("create" if old is None else "delete", subject))
            else:
                outcome.changes.append(Change("edit", f"{subject} ({some_of(keys, 8)})"))
            sides = (
                "".join(f"{key} = {side[key]}\n" for key in keys if key in side) for side in (old or {}, new or {})
            )
            outcome.diffs.append(Diff(subject, *sides))
        return outcome

    def _differing(self) -> Iterator[tuple[str, Mapping[str, str] | None, Mapping[str, str] | None]]:
        for name in {**self.before.queues, **self.after.queues}:
            if (old := self.before.queues.get(name)) != (new := self.after.queues.get(name)):
                yield f"the PBS queue {name}", old, new
        if self.before.server != self.after.server:
            yield "the PBS server", self.before.server, self.after.server


def configure(pbs: Pbs, head: PbsHost, record: Granted, lock: Path, dry_run: bool) -> Outcome:
    with cluster_lock(lock, dry_run):
        due = Configuration(pbs, head, record)
        due.check()
        if dry_run:
            return due.outcome()
        with record.carrying_out({"queue": due.queues, _SERVER: due.server, HOSTS: due.access.hosts}):
            due.apply()
        if due.is_due:
            # qmgr fails some directives in silence.
            if left := Configuration(pbs, head, record).outcome().changes:
                raise MusterError(
                    f"qmgr accepted the changes, and {some_of(each.subject for each in left)} still differs. "
                    "Write the values as `qmgr -c 'print server'` shows them."
                )
            pbs.start_scheduling_cycle()
        return due.outcome()


def _contradictions(objects: Objects) -> Iterator[str]:
    queues = objects.queues
    if (default := objects.server.get("default_queue")) and default not in queues:
        yield (
            f"The default_queue {default} would not exist. Keep it in pbs_queues, or give pbs_server_settings another."
            f"{did_you_mean(default, queues)}"
        )
    for name, queue in queues.items():
        destinations = entries(queue.get("route_destinations"))
        routing = [key for key in queue if key.startswith("route_")]
        if queue.get("queue_type") == "Route" and not destinations:
            yield f"The routing queue {name} needs route_destinations."
        if queue.get("queue_type") != "Route" and routing:
            yield f"The queue {name} has {routing[0]}, and so needs queue_type: Route."
        for each in (each for each in destinations if "@" not in each and each not in queues):
            yield f"The queue {name} routes to {each}, which would not exist. Add it to pbs_queues, or drop that route."
    keys = sorted({key.partition(".")[0] for each in (objects.server, *queues.values()) for key in each})
    old, new = [key for key in keys if key.startswith(_OLD_LIMITS)], [key for key in keys if key in _NEW_LIMITS]
    if old and new:
        yield f"PBS takes limits in only one style, and there would be both {old[0]} and {new[0]}. Keep one."


def _updated(has: Mapping[str, str], changes: Mapping[str, str | None]) -> dict[str, str]:
    return {key: value for key, value in {**has, **changes}.items() if value is not None}


def _changing(target: str, changes: Mapping[str, str | None]) -> list[str]:
    unset, given = [key for key, value in changes.items() if value is None], _updated({}, changes)
    directives = [f"unset {target} {','.join(unset)}"] if unset else []
    return [*directives, f"set {target} {_listed(given)}"] if given else directives


def _listed(attributes: Mapping[str, str]) -> str:
    """A queue can be enabled only once it has its type and its destinations."""
    keys = sorted(attributes, key=lambda key: (key != "queue_type", key in ("enabled", "started")))
    return ",".join(f"{key}={quoted(attributes[key])}" for key in keys)
