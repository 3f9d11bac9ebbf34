from __future__ import annotations

import json
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import DecodeError, Format, decode, encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from hypothesis import given
from hypothesis import strategies as st

Colour = Enum("Colour", "RED BLUE")


@dataclass(frozen=True)
class Tree:
    name: str
    size: int | None = None
    colour: Colour = Colour.RED
    place: Path = Path("/")
    key: bytes = b""
    span: tuple[int, float] = (0, 0.5)
    tags: frozenset[str] = frozenset()
    by_number: dict[int, list[str]] = field(default_factory=dict)
    branches: tuple[Tree, ...] = ()


LEAVES = st.builds(
    Tree,
    st.text(),
    st.none() | st.integers(),
    st.sampled_from(Colour),
    st.just(Path("/a b")),
    st.binary(),
    st.tuples(st.integers(), st.floats(allow_nan=False)),
    st.frozensets(st.text()),
    st.dictionaries(st.integers(), st.lists(st.text())),
)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "RED", "1"]),
    lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["name", "size", "span", "by_number"]), inner),
)


@given(st.builds(Tree, st.text(), branches=st.lists(LEAVES, max_size=3).map(tuple)))
def test_a_value_comes_back_the_same_through_json(tree):
    assert decode(Tree, json.loads(json.dumps(encode(tree)))) == tree


@given(ANY_JSON)
def test_data_of_any_shape_is_read_or_refused_with_our_error(data):
    try:
        assert decode(Tree, data).name == data["name"]
    except DecodeError as error:
        assert str(error)


def test_a_newer_writers_fields_are_skipped_and_an_older_ones_take_their_defaults():
    assert decode(Tree, {"name": "oak", "height": 30}) == Tree("oak")


def test_a_wrong_value_is_named_by_its_place_and_not_shown():
    with pytest.raises(DecodeError, match=r"^branches: size: expected int, found str$"):
        decode(Tree, {"name": "oak", "branches": [{"name": "twig", "size": "secret"}]})


def test_an_older_format_is_migrated_step_by_step():
    migrations = {1: lambda data: {"title": data["label"]}, 2: lambda data: {"name": data["title"]}}
    assert Format(Tree, 3, migrations).decode({"format": 1, "label": "oak"}, "tree.json") == Tree("oak")


def test_a_newer_format_is_refused():
    with pytest.raises(MusterError, match=r"tree\.json has format 2, and this release reads 1"):
        Format(Tree).decode(Format(Tree, 2).encode(Tree("oak")), "tree.json")
