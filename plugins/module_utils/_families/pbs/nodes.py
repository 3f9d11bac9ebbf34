"""PBS's side of the node lifecycle. Every step is one qmgr process, with one directive for a node."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from ..._core.errors import MusterError, some_of
from ..._core.hostlist import fold
from ..._core.records import dataclass
from ..._drivers.pbs import values
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.replies import Job, Vnode
from ..._engine.joining.admission import HOLD_MARK, NODE_ID, Admission, check_distinct, id_refusal
from ..._engine.joining.locking import apply_under_lock
from ..._engine.joining.removals import Removals, still_removed
from ..._engine.lifecycle import JOIN_REASON, MARK, Hold, Node, Step
from ..._host.names import short

_READ_ONLY = ("host", "vnode", HOLD_MARK)
_SILENT = {"down", "state-unknown", "Stale", "unresolvable"}
# The mark of one of a host's further vnodes that was offline before our drain, and stays so after it.
_ALREADY_OFFLINE = "offline before the drain"
_NAME = re.compile(r"[A-Za-z][\w-]*", re.ASCII)


@dataclass
class _Entry:
    """One name that was asked for."""

    name: str
    vnodes: list[Vnode] = field(default_factory=list)  # the host's own first
    settings: dict[str, str] = field(default_factory=dict)  # by qmgr's attribute, those that differ
    node_id: str = ""


@dataclass
class _JobIndex:
    """The jobs, by the short name of a host or a vnode."""

    placed: dict[str, list[Job]] = field(default_factory=dict)
    waiting: dict[str, list[Job]] = field(default_factory=dict)  # those that ask for it by name

    @classmethod
    def of(cls, jobs: Sequence[Job]) -> _JobIndex:
        index = cls()
        for job in (job for job in jobs if not job.is_array):
            for host in job.hosts if job.is_placed else ():
                index.placed.setdefault(short(host), []).append(job)
            named = {needs[key] for count, needs in job.chunks for key in ("host", "vnode") if needs.get(key)}
            for name in named if job.state in ("Q", "H", "W", "T") else ():
                index.waiting.setdefault(short(name), []).append(job)
        return index

    def asking_for(self, entry: _Entry) -> list[Job]:
        names = dict.fromkeys(map(short, (entry.name, *(vnode.name for vnode in entry.vnodes))))
        return list({job.id: job for name in names for job in self.waiting.get(name, ())}.values())


class PbsNodes:
    def __init__(
        self,
        pbs: Pbs,
        settings_of: Callable[[str], dict[str, Any]],
        admission: Admission,
        removals: Removals,
        state: str,
        just_started: bool = False,
        coming_queues: Sequence[str] = (),
    ) -> None:
        """`just_started` says that the MoMs may have come up since PBS last looked for a node.

        `coming_queues` are those that a run in check mode would have made by now.
        """
        self._pbs, self._settings_of, self._admission = pbs, settings_of, admission
        self._removals, self._state = removals, state
        self._resources: dict[str, values.Resource] = {}
        self._queues = list(coming_queues)
        self._just_started = just_started
        self._was_silent: dict[str, bool] = {}
        self._entries: dict[str, _Entry] = {}
        self._skipped: dict[str, set[str]] = {}
        self._job_index: _JobIndex | None = None

    @property
    def warnings(self) -> list[str]:
        return [f"The resource {what}, so it is skipped for {fold(names)}." for what, names in self._skipped.items()]

    def observe(self, names: Sequence[str]) -> list[Node]:
        check_distinct(names)
        removed = self._removals.read()
        asked = {name: self._settings_of(name) or removed.get(short(name), {}) for name in names}
        if not self._resources:
            wanted = {key for each in asked.values() for key in each.get("resources", {}) if _NAME.fullmatch(str(key))}
            listing, self._resources = self._pbs.settings(sorted(wanted))
            self._queues += list(listing["Queue"])
        by_host: dict[str, list[Vnode]] = {}
        holders = {}
        for vnode in self._pbs.vnodes():
            for key in dict.fromkeys((short(vnode.host), short(vnode.name))):
                by_host.setdefault(key, []).append(vnode)
            holders[vnode.available.get(NODE_ID, "")] = vnode.host
        self._job_index = None
        nodes = []
        for name, settings in asked.items():
            vnodes = sorted(by_host.get(short(name), []), key=lambda vnode: short(vnode.name) != short(name))
            entry = self._entries[name] = _Entry(name, vnodes, node_id=settings.get("node_id", ""))
            node = standing(name, vnodes) if vnodes else Node(name, joined=False)
            if self._state in ("drained", "absent") or _is_stale(entry):
                node = self._with_jobs(node, entry)
            if not vnodes:
                node = replace(
                    node, removed=still_removed(removed.get(short(name)), self._settings_of(name).get("node_id", ""))
                )
            nodes.append(
                self._compared(node, entry, settings, holders) if self._state in ("present", "online") else node
            )
        self._offer_to_jobs(nodes)
        return nodes

    def _offer_to_jobs(self, nodes: Sequence[Node]) -> None:
        """The cycle that follows a node's release finds nothing if its MoM has yet to answer."""
        answering = [node for node in nodes if node.state == "online" and not node.fault]
        is_news = any(self._was_silent.get(node.name, self._just_started) for node in answering)
        self._was_silent |= {node.name: bool(node.fault) for node in nodes}
        if is_news and self._state in ("present", "online"):
            self._pbs.start_scheduling_cycle()

    def apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        apply_under_lock(
            self._removals.lock,
            step,
            nodes,
            lambda: self.observe([node.name for node in nodes]),
            lambda due: self._apply(step, due, reason),
        )

    def _apply(self, step: Step, nodes: Sequence[Node], reason: str) -> None:
        entries = [self._entries[node.name] for node in nodes]
        if step is Step.END_JOBS:
            for dead in (False, True):
                jobs = {job for node in nodes if bool(node.fault) == dead for job in (*node.jobs, *node.required_by)}
                self._pbs.cancel(sorted(jobs), mom_is_dead=dead)
            return
        if step is Step.REMOVE:
            self._removals.remember({entry.name: _as_settings(entry.vnodes[0]) for entry in entries})
        directives = [line for node, entry in zip(nodes, entries) for line in _directives(step, node, entry, reason)]
        needed = [HOLD_MARK, *([NODE_ID] if any(entry.node_id for entry in entries) else [])]
        missing = [name for name in needed if name not in self._resources]
        self._resources.update(dict.fromkeys(missing, values.Resource("string", "h")))
        self._pbs.direct([*(f"create resource {name} type=string,flag=h" for name in missing), *directives])
        if step is Step.RELEASE:
            # No earlier: until the join is whole, the removal holds the settings that the node comes back with.
            self._removals.forget(entry.name for entry in entries)
        if step in (Step.RELEASE, Step.UPDATE):
            self._pbs.start_scheduling_cycle()

    def _compared(self, node: Node, entry: _Entry, asked: Mapping[str, Any], holders: dict[str, str]) -> Node:
        has = entry.vnodes[0] if entry.vnodes else Vnode(entry.name, entry.name)
        stale = _is_stale(entry)
        try:
            entry.settings = self._differences(entry.name, has, asked)
            values.quotable(entry.node_id)
        except MusterError as fault:
            return replace(node, refusal=str(fault))
        refusal = id_refusal(entry.name, entry.node_id, holders) or (
            node.keeps if stale else self._queue_change_refusal(entry)
        )
        if not refusal and (stale or not node.joined):
            refusal = self._admission.refusal(entry.name)
        # While a join holds the node, its id waits for the directive that releases it.
        if node.joined and node.hold is not Hold.JOIN and entry.node_id and NODE_ID not in has.available:
            entry.settings[f"resources_available.{NODE_ID}"] = entry.node_id
        if node.hold is Hold.NONE and HOLD_MARK in has.available:
            entry.settings |= {f"resources_available.{HOLD_MARK}": "", "comment": ""}
        return replace(node, refusal=refusal, stale=stale, outdated=node.joined and bool(entry.settings))

    def _differences(self, name: str, has: Vnode, asked: Mapping[str, Any]) -> dict[str, str]:
        known = {key.lower(): key for key in self._resources}
        differences = {}
        for given, value in asked.get("resources", {}).items():
            key = known.get(str(given).lower())
            if key is None or key in _READ_ONLY:
                why = "is read-only" if key else "is not defined on the server (pbs_resource defines one)"
                self._skipped.setdefault(f"{given} {why}", set()).add(name)
                continue
            kind = self._resources[key].type
            try:
                text = values.written(value, kind)
            except MusterError as fault:
                raise MusterError(f"its resource {key} is {value!r}, and {fault}.") from None
            if not values.same(has.available.get(key, ""), text, kind):
                differences[f"resources_available.{key}"] = text
        queue = asked.get("queue", has.queue)
        if queue and queue not in self._queues:
            raise MusterError(f"its queue {queue!r} does not exist. Use one of {', '.join(self._queues)}.")
        return differences | ({"queue": queue} if queue != has.queue else {})

    def _jobs(self) -> _JobIndex:
        self._job_index = self._job_index or _JobIndex.of(self._pbs.jobs()[0])
        return self._job_index

    def _with_jobs(self, node: Node, entry: _Entry) -> Node:
        """The node with its jobs from qstat.

        pbsnodes leaves out a suspended job, and the server would let its node go.
        """
        placed = [job.id for job in self._jobs().placed.get(short(entry.name), ())] if node.joined else []
        required = [job.id for job in self._jobs().asking_for(entry)] if self._state == "absent" else []
        return replace(node, jobs=tuple(dict.fromkeys([*node.jobs, *placed])), required_by=tuple(required))

    def _queue_change_refusal(self, entry: _Entry) -> str:
        """Why the node may not get its new queue, if it may not. A node that has a queue runs no other queue's jobs."""
        queue = entry.settings.get("queue")
        if not (queue and entry.vnodes):
            return ""
        jobs = [job.id for job in self._jobs().asking_for(entry) if job.queue != queue]
        if not jobs:
            return ""
        return (
            f"queued job {some_of(jobs)} requires it, and could not run there once its queue is {queue}. "
            "Move the job with qmove, or let it run first."
        )


def _is_stale(entry: _Entry) -> bool:
    return (
        bool(entry.vnodes and entry.node_id) and entry.vnodes[0].available.get(NODE_ID, entry.node_id) != entry.node_id
    )


def standing(name: str, vnodes: Sequence[Vnode]) -> Node:
    """The host as a node of the lifecycle. Its own vnode must be the first of `vnodes`."""
    own = vnodes[0]
    mark = own.available.get(HOLD_MARK, "")
    offline = all("offline" in vnode.states for vnode in vnodes)
    commented = own.comment.startswith((MARK, JOIN_REASON))
    jobs = tuple(dict.fromkeys(job for vnode in vnodes for job in vnode.jobs))
    fault = (
        f"PBS has it as {','.join(own.states)}. Check that pbs_mom runs there, and that both hosts reach each other."
    )
    node = Node(name, jobs=jobs, fault=fault if _SILENT.intersection(own.states) else "")
    if reservations := dict.fromkeys(each for vnode in vnodes for each in vnode.reservations):
        keeps = f"the reservation {some_of(reservations)} holds it. Wait for its end, or delete it with pbs_rdel."
        node = replace(node, keeps=keeps)
    # The server writes "node down" over any comment.
    overwritten = own.comment and not commented and not own.comment.startswith("node down")
    if "offline" in own.states and (overwritten or not (mark or commented)):
        return replace(node, hold=Hold.FOREIGN if offline else Hold.NONE, reason=own.comment)
    # `pbsnodes -r` keeps the comment, and a restart of the server drops it.
    if not (mark or offline) or (commented and "offline" not in own.states):
        return node
    reason = mark or own.comment
    return replace(node, hold=Hold.JOIN if reason == JOIN_REASON else Hold.OURS, reason=reason, lapsed=not offline)


def _directives(step: Step, node: Node, entry: _Entry, reason: str) -> list[str]:
    mark = f"resources_available.{HOLD_MARK}"
    if step is Step.JOIN:
        given = {key: text for key, text in entry.settings.items() if text}
        return [
            f"create node {entry.name} state=offline,{_listed({'comment': JOIN_REASON, mark: JOIN_REASON, **given})}"
        ]
    own, *others = (vnode.name for vnode in entry.vnodes)
    if step is Step.UPDATE:
        unset = ",".join(key for key, text in entry.settings.items() if not text)
        given = {key: text for key, text in entry.settings.items() if text}
        directives = [f"set node {own} {_listed(given)}"] if given else []
        if unset:
            directives.append(f"unset node {own} {unset}")
        return directives
    if step is Step.RELEASE:
        node_id = _listed({f"resources_available.{NODE_ID}": entry.node_id}) + "," if entry.node_id else ""
        last = f"set node {own} {node_id}state-=offline,{_listed({'comment': '', mark: ''})}"
        already_offline = [
            vnode.name for vnode in entry.vnodes[1:] if vnode.available.get(HOLD_MARK) == _ALREADY_OFFLINE
        ]
        opened = [f"set node {name} state-=offline" for name in others if name not in already_offline]
        return [*opened, last, *(f"unset node {name} {mark}" for name in already_offline)]
    if step in (Step.REMOVE, Step.REPLACE):
        return [f"delete node {name}" for name in (*others, own)]
    why = {Step.HOLD: JOIN_REASON, Step.RESTORE: node.reason}.get(step, reason)
    first = f"set node {own} state+=offline,{_listed({'comment': why, mark: why})}"
    already_offline = [vnode.name for vnode in entry.vnodes[1:] if node.hold is Hold.NONE and "offline" in vnode.states]
    noted = [f"set node {name} {_listed({mark: _ALREADY_OFFLINE})}" for name in already_offline]
    return [*noted, first, *(f"set node {name} state+=offline" for name in others)]


def _listed(settings: Mapping[str, str]) -> str:
    return ",".join(f"{key}={values.quoted(text)}" for key, text in settings.items())


def _as_settings(vnode: Vnode) -> dict[str, Any]:
    resources = {key: text for key, text in vnode.available.items() if key not in (*_READ_ONLY, NODE_ID)}
    return {"resources": resources, "queue": vnode.queue, "node_id": vnode.available.get(NODE_ID, "")}
