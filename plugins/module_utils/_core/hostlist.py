"""Slurm's host list notation, such as node[001-064,070]."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping

from .batches import batched
from .errors import MusterError

MAX_HOSTS = 100_000
MAX_ITEM_LENGTH = 255
# Slurm refuses a longer range, and keeps a number in a machine word.
_MAX_RANGE = 65_536
_MAX_DIGITS = 9
# Linux allows 128 KiB for one argument.
_HOSTS_PER_ARGUMENT = 400

_TOKEN = re.compile(r"\[[^\[\]]*\]|[^\[\],\s]+|[,\s]+|.")
_RANGE = re.compile(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*")


def expand(hostlist: str) -> list[str]:
    """The names in the order written. The size is worked out first, so a huge list is refused at once."""
    items = list(_items(hostlist))
    size = sum(math.prod(sum(len(span) for span, width in part) for part in brackets) for texts, brackets in items)
    if size > MAX_HOSTS:
        raise MusterError(f"Host list {_shown(hostlist)} names more than the limit of {MAX_HOSTS} hosts. Split it.")
    names = []
    for texts, brackets in items:
        choices = [[str(number).zfill(width) for span, width in part for number in span] for part in brackets]
        for numbers in itertools.product(*choices):
            names.append("".join(text + number for text, number in zip(texts, (*numbers, ""))))
    return names


def fold(names: Iterable[str]) -> str:
    """The names as a host list, sorted and without repeats.

    Only trailing numbers fold, since Slurm 22.05 reads no text after a bracket.
    """
    numbers_by_prefix: dict[tuple[str, bool], list[str]] = {}
    for name in set(names):
        if not re.fullmatch(r"[^\[\],\s]+", name):
            raise MusterError(f"{_shown(name)} is not a host name: it is empty, or holds a bracket, comma or space.")
        prefix = name.rstrip("0123456789")
        if prefix and 0 < len(name) - len(prefix) <= _MAX_DIGITS:
            numbers_by_prefix.setdefault((prefix, True), []).append(name[len(prefix) :])
        else:
            numbers_by_prefix[name, False] = [""]
    return ",".join(
        prefix + (numbers[0] if len(numbers) == 1 else f"[{_fold_numbers(numbers)}]")
        for (prefix, numbered), numbers in sorted(numbers_by_prefix.items())
    )


def fold_in_batches(names: Iterable[str]) -> list[str]:
    """Host lists that each fit in one command-line argument, however badly the names fold."""
    return [fold(batch) for batch in batched(sorted(names), _HOSTS_PER_ARGUMENT)]


def _fold_numbers(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=lambda digits: (len(digits), digits)):
        run = runs[-1] if runs else []
        if 0 < len(run) < _MAX_RANGE and number == str(int(run[-1]) + 1).zfill(len(run[0])):
            run.append(number)
        else:
            runs.append([number])
    return ",".join(run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs)


def _items(hostlist: str) -> Iterator[tuple[list[str], list[list[tuple[range, int]]]]]:
    """Each comma-separated item, as its texts and the brackets between them."""
    texts = [""]
    brackets: list[list[tuple[range, int]]] = []
    for token in _TOKEN.findall(hostlist + ","):
        if token in ("[", "]"):
            raise MusterError(f"Host list {_shown(hostlist)} has an unmatched or nested '{token}'. Write node[01-04].")
        if token[0] == "[":
            brackets.append([_range(text, hostlist) for text in token[1:-1].split(",")])
            texts.append("")
        elif token[0] != "," and not token[0].isspace():
            texts[-1] = token
        elif texts != [""]:
            if sum(map(len, texts)) + len(brackets) > MAX_ITEM_LENGTH:
                raise MusterError(f"Host list {_shown(hostlist)} has a name of over {MAX_ITEM_LENGTH} characters.")
            yield texts, brackets
            texts, brackets = [""], []


def _range(text: str, hostlist: str) -> tuple[range, int]:
    match = _RANGE.fullmatch(text)
    if not match or int(match[1]) > int(match[2] or match[1]):
        raise MusterError(
            f"Host list {_shown(hostlist)} has the bad range {_shown(text)}. "
            "Write a number, or low-high with a hyphen, as in node[01-04,07]."
        )
    return range(int(match[1]), int(match[2] or match[1]) + 1), len(match[1])


def _shown(text: str) -> str:
    return repr(text if len(text) <= 80 else text[:77] + "...")


def fold_by_text(texts: Mapping[str, str]) -> dict[str, str]:
    """From a text for each name to one entry for each distinct text, under its folded names."""
    names: dict[str, list[str]] = {}
    for name, text in texts.items():
        names.setdefault(text, []).append(name)
    return {fold(alike): text for text, alike in names.items()}
