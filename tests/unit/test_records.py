"""The library's dataclass behaves as Python's does."""

import dataclasses
from itertools import product

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core import records
from hypothesis import given
from hypothesis import strategies as st

VALUES = st.tuples(st.booleans(), *[st.sampled_from(["", "a", ("a",)])] * 4)


def kinds_of(dataclass, **options):
    @dataclass(**options)
    class Login:
        user: str
        password: str = dataclasses.field(repr=False)
        note: str = dataclasses.field(default="", compare=False)

    @dataclass(**options)
    class Admin(Login):
        role: str = ""

    return Login, Admin


def seen(kinds, values):
    login, admin = kinds
    made = [admin(*each) if is_admin else login(*each[:3]) for is_admin, *each in values]
    distinct = len(set(made)) if login.__hash__ else "unhashable"
    return list(map(repr, made)), [one == other for one, other in product(made, [*made, None])], distinct


@pytest.mark.parametrize("options", [{}, {"frozen": True}, {"eq": False}, {"frozen": True, "eq": False}])
def test_it_shows_compares_and_hashes_as_pythons_own(options):
    ours, pythons = kinds_of(records.dataclass, **options), kinds_of(dataclasses.dataclass, **options)

    @given(st.lists(VALUES, min_size=2, max_size=6))
    def check(values):
        assert seen(ours, values) == seen(pythons, values)

    check()


def test_a_class_keeps_its_own_methods():
    @records.dataclass
    class Anything:
        def __repr__(self):
            return "anything"

        def __eq__(self, other):
            return True

        __hash__ = None

    assert (repr(Anything()), Anything() == 1) == ("anything", True)
