"""The master's complexes, and what a new master needs before a node can join."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError, some_of
from ..._core.reporting import file_diff
from ..._drivers.gridengine.client import GridEngine
from ..._drivers.gridengine.complexes import NUMERIC, Complex, ComplexTable, understood, written
from ..._drivers.gridengine.replies import format_object
from ..._engine.joining.locking import cluster_lock

DEFAULT_GROUP, FIRST_QUEUE = "@allhosts", "all.q"
CHOICES = {
    "type": (*NUMERIC, "BOOL", "STRING", "CSTRING", "RESTRING", "HOST", "RSMAP"),
    "relop": ("==", "!=", "<", "<=", ">", ">=", "EXCL"),
    "requestable": ("YES", "NO", "FORCED"),
    "consumable": ("YES", "NO", "JOB", "HOST"),
}
FIELDS = ("shortcut", *CHOICES, "default", "urgency")
_NAME = re.compile(r"[A-Za-z][\w.-]*", re.ASCII)


def complex_fields(name: str, given: Any) -> dict[str, str]:
    if not isinstance(given, Mapping) or given.keys() - set(FIELDS):
        raise MusterError(f"The complex {name} is {given!r}. Give a mapping with any of {', '.join(FIELDS)}.")
    fields = {key: value for key, value in given.items() if value is not None}
    for word in (name, fields.get("shortcut", name)):
        if not _NAME.fullmatch(str(word)):
            raise MusterError(
                f"{word!r} cannot name a complex. Start with a letter, and go on with letters, digits, _ . and -"
            )
    for key in fields.keys() & CHOICES.keys():
        # YAML reads YES and NO as booleans.
        fields[key] = {"TRUE": "YES", "FALSE": "NO"}.get(str(fields[key]).upper(), str(fields[key]).upper())
        if fields[key] not in CHOICES[key]:
            raise MusterError(f"The complex {name} has the {key} {given[key]!r}. Use one of {', '.join(CHOICES[key])}.")
    for key in fields.keys() & {"default", "urgency"}:
        try:
            fields[key] = written(fields[key], "STRING" if key == "default" else "DOUBLE")
        except MusterError as fault:
            raise MusterError(f"The complex {name} has the {key} {given[key]!r}, and {fault}.") from None
    return fields


def converge_complexes(
    engine: GridEngine, wanted: Mapping[str, Mapping[str, str] | None], lock: Path, dry_run: bool
) -> dict[str, Any]:
    """Brings the complexes to what is wanted, where None deletes one.

    What is not given stays, as does every other complex.
    """
    with cluster_lock(lock, dry_run):
        return _converge_complexes(engine, wanted, dry_run)


def _converge_complexes(
    engine: GridEngine, wanted: Mapping[str, Mapping[str, str] | None], dry_run: bool
) -> dict[str, Any]:
    table = engine.complexes()
    after = dict(table.by_name)
    for word, fields in wanted.items():
        has = table.find(word)
        if fields is None:
            after.pop(has.name if has else word, None)
        else:
            new = _amended(has or _new_complex(word, fields), fields)
            after[new.name] = new
    changed = [name for name in {**table.by_name, **after} if table.by_name.get(name) != after.get(name)]
    _check_unused(engine, table, after)
    if changed and not dry_run:
        engine.replace_complexes(table, after.values())
    before_text, after_text = (
        table.text(side[name] for name in changed if name in side) for side in (table.by_name, after)
    )
    return {"changed": bool(changed), "diff": [file_diff("complexes", before_text, after_text)] if changed else []}


def _check_unused(engine: GridEngine, table: ComplexTable, after: Mapping[str, Complex]) -> None:
    """Refuses to change or delete a complex that a job asks for.

    The master would allow it, though it judged the job's request by the old definition.
    """
    harms = {name: harm for name, has in table.by_name.items() if (harm := _harm(has, after.get(name)))}
    jobs = engine.activity()[1] if harms else []
    for name, harm in harms.items():
        if users := [job.id for job in jobs if name in job.requests]:
            raise MusterError(
                f"Cannot {harm} the complex {name}: job {some_of(users)} asks for it. "
                "Run again when that has ended, or change its request with qalter."
            )


def _harm(has: Complex, new: Complex | None) -> str:
    if new is None:
        return "delete"
    keys = [key for key in ("type", "relop", "consumable") if vars(has)[key] != vars(new)[key]]
    if new.requestable == "NO" and has.requestable != "NO":
        keys.append("requestable")
    return f"change {' and '.join(keys)} of" if keys else ""


def _new_complex(name: str, fields: Mapping[str, str]) -> Complex:
    if "type" not in fields:
        raise MusterError(f"The complex {name} does not exist yet. Give its type.")
    kind = fields["type"]
    if kind in (*NUMERIC, "RSMAP"):
        relop, default = "<=", "0"
    elif kind == "BOOL":
        relop, default = "==" if fields.get("consumable", "NO") == "NO" else "EXCL", "0"
    else:
        relop, default = "==", "NONE"
    return Complex(name, name, kind, relop, requestable="YES", consumable="NO", default=default, urgency="0")


def _amended(has: Complex, fields: Mapping[str, str]) -> Complex:
    kind = fields.get("type", has.type)
    same = {
        key
        for key, old, as_kind in (("default", has.default, kind), ("urgency", has.urgency, "DOUBLE"))
        if key in fields and understood(fields[key], as_kind) == understood(old, as_kind)
    }
    differing: dict[str, Any] = {key: value for key, value in fields.items() if key not in same}
    return replace(has, **differing)


def prepare_master(
    engine: GridEngine, master: str, own: Mapping[str, Any], lock: Path, dry_run: bool
) -> dict[str, Any]:
    """Sets a new master up. One that has a queue counts as set up and keeps its settings, so the queue is made last."""
    with cluster_lock(lock, dry_run):
        return _prepare_master(engine, master, own, dry_run)


def _prepare_master(engine: GridEngine, master: str, own: Mapping[str, Any], dry_run: bool) -> dict[str, Any]:
    result = _converge_complexes(
        engine, {name: complex_fields(name, each) for name, each in own["complexes"].items()}, dry_run
    )
    if engine.names("-sql"):
        return result
    if not dry_run:
        engine.change("-as", master)
        scheduler = engine.show("-ssconf")
        engine.submit("-Msconf", [re.sub(r"(?m)^(flush_(?:submit|finish)_sec\s+)0$", r"\g<1>1", scheduler)])
        # With no host at all, qsub would call the queue unknown. The master has 0 slots there.
        if DEFAULT_GROUP not in engine.names("-shgrpl"):
            engine.submit("-Ahgrp", [format_object({"group_name": DEFAULT_GROUP, "hostlist": master})])
        engine.submit("-Aq", [format_object({**new_queue(engine), "qname": FIRST_QUEUE})])
    return {"changed": True, "diff": [*result["diff"], {"prepared": f"make the queue all.q on {DEFAULT_GROUP}\n"}]}


def new_queue(engine: GridEngine) -> dict[str, str]:
    """A queue as Muster makes it. It has no slots until a join gives a host some."""
    ours = {"hostlist": DEFAULT_GROUP, "slots": "0", "shell_start_mode": "unix_behavior"}
    # The template names parallel environments that do not exist, and closes a host that its own jobs keep busy.
    return {**engine.template("queue"), **ours, "pe_list": "NONE", "load_thresholds": "NONE"}
