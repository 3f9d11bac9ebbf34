"""Frees jobs from the ones that a restore takes out.

PBS deletes the jobs that wait with afterok for a job that is deleted, and qalter cannot drop a dependency. So they are
parted in the datastore, where an attribute is its flags, a dot and its text.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ..._core.records import dataclass


def number_of(job_id: str) -> str:
    """Without the server's name, which PBS spells in several ways."""
    return job_id.partition(".")[0]


@dataclass(frozen=True)
class Ties:
    """A job's attributes depend and Hold_Types."""

    depend: str
    holds: str


def parted(jobs: Mapping[str, Ties], ended: Collection[str], partly_ended: Collection[str]) -> dict[str, Ties]:
    """The jobs whose ties change. One that waits for an array of which only some tasks have ended is held instead."""
    leaving, changed = {*ended, *partly_ended}, {}
    for name, ties in jobs.items():
        kept, dropped = [], set()
        for kind, *others in (each.split(":") for each in ties.depend.replace("\\:", "\0").split(",") if each):
            if kind.startswith("before") and number_of(name) in leaving:
                continue
            gone = leaving.intersection(map(number_of, others)) if kind.startswith("after") else set()
            dropped |= gone
            if staying := [each for each in others if number_of(each) not in gone]:
                kept.append(":".join([kind, *staying]).replace("\0", "\\:"))
        holds = set(ties.holds) - {"n"}
        if dropped and not any(each.startswith(("after", "on:")) for each in kept):
            holds.discard("s")
        if not dropped.isdisjoint(partly_ended):
            holds.add("u")
        if ",".join(kept) != ties.depend:
            changed[name] = Ties(",".join(kept), "".join(sorted(holds)) or "n")
    return changed


def statement(name: str, ties: Ties) -> str:
    depend = f"attributes || {_attribute('depend', ties.depend)}" if ties.depend else "attributes - 'depend'::text"
    holds = _attribute("Hold_Types", ties.holds)
    return f"UPDATE pbs.job SET attributes = ({depend}) || {holds} WHERE ji_jobid = {_text(name)};"


def _attribute(key: str, value: str) -> str:
    """The flag 1 says that it is set."""
    return f"hstore('{key}', {_text(f'1.{value}')})"


def _text(value: str) -> str:
    """In hexadecimal, since a job's owner has written it."""
    return f"convert_from('\\x{value.encode().hex()}'::bytea, 'UTF8')"
