"""Each new user gets a free id, and whoever has one keeps it."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.ids import (
    id_for,
    numbered,
    with_free_ids,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.cluster_base.spec import Ids, People, Person
from hypothesis import given
from hypothesis import strategies as st

MANY = [f"user{number}" for number in range(1000)]


def found(names, has=None, held=(), groups=()):
    has = has or {}
    declared = Ids(dict.fromkeys(names, 0), dict.fromkeys(groups, 0))
    return with_free_ids(declared, has.get, lambda name: None, {*has.values(), *held}.__contains__)


def test_a_thousand_users_all_get_an_id_of_their_own():
    ids = found(MANY).users
    clashes = len(MANY) - len(set(map(id_for, MANY)))
    assert (clashes > 0, len(set(ids.values()))) == (True, len(MANY))
    assert sum(number != id_for(name) for name, number in ids.items()) == clashes


@given(st.integers(0, len(MANY)), st.booleans())
def test_users_keep_their_ids_whoever_is_added_later(count, from_the_end):
    earlier = found((MANY[::-1] if from_the_end else MANY)[:count]).users
    now = found(MANY, has=earlier).users
    assert (earlier.items() <= now.items(), len(set(now.values()))) == (True, len(MANY))


def test_an_id_that_someone_else_holds_is_passed_over_and_a_system_user_is_not_taken_over():
    assert found(["ann"], held=[id_for("ann")]).users == {"ann": id_for("ann") + 1}
    assert found(["ann", "backup"], has={"ann": 1001, "backup": 34}).users == {"ann": 1001, "backup": id_for("backup")}


def test_a_group_that_has_a_users_name_has_that_users_id():
    assert found(["ann"], has={"ann": 1001}, groups=["ann", "lab"]).groups == {"ann": 1001, "lab": id_for("lab")}


def test_no_host_guesses_an_id_while_the_one_that_finds_them_is_away():
    with pytest.raises(MusterError, match="c1 lacks nobody-here, and head could not say which id is free"):
        numbered(People([Person("nobody-here", 0)], {}), Ids(), "c1", "head")
