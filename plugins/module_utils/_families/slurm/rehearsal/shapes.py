"""Which shapes of jobs a shadow is asked about, and which of them the change would have Slurm reject."""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from ...._core.records import dataclass
from ...._drivers.slurm import limits
from .asking import Request
from .findings import RejectedShape

# Each costs an sbatch process.
MOST_SHAPES = 300

Options = tuple[str, ...]


@dataclass(frozen=True)
class Shape:
    request: Request
    jobs: int
    users: frozenset[str]  # those whom the request's user stands for


def chosen(counts: Mapping[tuple[Options, str], int]) -> tuple[list[Shape], str]:
    """From the number of jobs by options and user: at most MOST_SHAPES, and a sentence on the rest, if any."""
    if len(counts) <= MOST_SHAPES:
        apart = (Shape(Request(user, options), jobs, frozenset([user])) for (options, user), jobs in counts.items())
        return sorted(apart, key=_most_used_first), ""
    by_options: dict[Options, Counter[str]] = {}
    for (options, user), jobs in counts.items():
        by_options.setdefault(options, Counter())[user] = jobs
    shapes = [
        Shape(Request(users.most_common(1)[0][0], options), sum(users.values()), frozenset(users))
        for options, users in by_options.items()
    ]
    shapes.sort(key=_most_used_first)
    if len(shapes) <= MOST_SHAPES:
        return shapes, "Each shape of job was tried only as the user who runs it most."
    first = list(dict.fromkeys([*list(dict.fromkeys(_largest(shapes)))[: MOST_SHAPES // 2], *shapes]))[:MOST_SHAPES]
    share = 100 * sum(each.jobs for each in first) // sum(counts.values())
    return sorted(first, key=_most_used_first), (
        f"Of {len(shapes):,} shapes of jobs, the {MOST_SHAPES} largest and most used were tried, each as the user who "
        f"runs it most. They stand for {share}% of the jobs."
    )


def rejected(recent: Sequence[Shape], newly: Mapping[Request, str]) -> list[RejectedShape]:
    """`newly` has Slurm's words for each request that only the proposal rejects."""
    alike: dict[tuple[Options, str], list[Shape]] = {}
    for shape in recent:
        if reason := newly.get(shape.request):
            alike.setdefault((shape.request.options, reason), []).append(shape)
    found = [
        RejectedShape(
            shlex.join(options),
            reason,
            sum(each.jobs for each in shapes),
            len({user for each in shapes for user in each.users}),
        )
        for (options, reason), shapes in alike.items()
    ]
    return sorted(found, key=lambda each: (-each.jobs, each.options))


def _most_used_first(shape: Shape) -> tuple[int, Options, str]:
    return -shape.jobs, shape.request.options, shape.request.user


def _largest(shapes: Sequence[Shape]) -> Iterator[Shape]:
    """A lower limit hits the largest jobs first, however rare they are.

    So these are, for each partition, the shape with the most of each option, and the most used one with each name of a
    QOS, feature or the like. The options take turns.
    """
    best: dict[str, dict[tuple[str, str], tuple[int, Shape]]] = {}
    for shape in shapes:
        given = {key: value for key, _equals, value in (each.partition("=") for each in shape.request.options)}
        for key, value in given.items():
            name, amount = _name_and_amount(key, value)
            kinds, kind = best.setdefault(key, {}), (given.get("--partition", ""), name)
            if kind not in kinds or amount > kinds[kind][0]:
                kinds[kind] = amount, shape
    for turn in zip_longest(*(kinds.values() for kinds in best.values())):
        yield from (shape for amount, shape in filter(None, turn))


def _name_and_amount(key: str, value: str) -> tuple[str, int]:
    if key == "--time":
        return "", limits.minutes_or_none(value) or 0
    match = re.fullmatch(r"(?:(.*):)?([0-9]+)([MG]?)", value)
    if not match or key in ("--partition", "--account", "--qos", "--constraint"):
        return value, 0
    return match[1] or "", int(match[2]) * (1024 if match[3] == "G" else 1)
