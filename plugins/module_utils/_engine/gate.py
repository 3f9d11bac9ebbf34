"""Decides on a run as a whole, from every host's standing, before any host has been changed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from .._core.errors import MusterError, some_of
from .._core.hostlist import fold
from .._core.records import dataclass
from .allegiance import Allegiance, refusals
from .mass_removal import check_everyday, merged
from .standing import HeadStanding, Standing


@dataclass(frozen=True)
class Consent:
    """What the admin has allowed this run."""

    may_take: frozenset[str] = frozenset()  # hosts of another cluster
    may_remove: bool = False  # much at once


def check_run(standings: Mapping[str, Standing], heads: Mapping[str, HeadStanding], consent: Consent) -> None:
    """`standings` are by host, and `heads` by family."""
    faults = [
        *([] if consent.may_remove else _mass_removal(standings, heads)),
        *(f"{each.head}: {each.refusal}" for each in heads.values() if each.refusal),
        *_strangers(standings, heads, consent),
        *_hosts_own(standings),
    ]
    if faults:
        raise MusterError(f"{some_of(faults, 5, ' ')} Nothing was changed.")


def _mass_removal(standings: Mapping[str, Standing], heads: Mapping[str, HeadStanding]) -> list[str]:
    removals = [one for each in heads.values() for one in each.removals]
    removals += [one for each in standings.values() for one in each.removals]
    try:
        check_everyday(merged(removals))
    except MusterError as refusal:
        return [str(refusal)]
    return []


def _strangers(standings: Mapping[str, Standing], heads: Mapping[str, HeadStanding], consent: Consent) -> Iterator[str]:
    for family, said in heads.items():
        found = {host: each.allegiances[family] for host, each in standings.items() if family in each.allegiances}
        if said.lacks:
            found[said.head] = replace(found.get(said.head, Allegiance()), lacks=said.lacks)
        yield from refusals(said.head, found, consent.may_take, said.way_back)


def _hosts_own(standings: Mapping[str, Standing]) -> Iterator[str]:
    lacking: dict[str, list[str]] = {}
    for host, standing in standings.items():
        yield from (f"{host}: {refusal}" for refusal in (*standing.unfinished, *standing.refusals))
        for lack in standing.lacks:
            lacking.setdefault(lack, []).append(host)
    yield from (f"Refused: {fold(hosts)} {lack}" for lack, hosts in lacking.items())
