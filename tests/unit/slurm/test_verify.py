"""How verify judges what its jobs have said."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.verify.judging import (
    far_slower,
    identity_verdict,
    pairs_among,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.verify.playbook import report_lines
from ansible_collections.muster.hpc.plugins.module_utils._families.verify.scripts import said_in
from ansible_collections.muster.hpc.plugins.module_utils._families.verify.spec import Verdicts
from hypothesis import given
from hypothesis import strategies as st


@pytest.mark.parametrize(
    ("said", "verdict"),
    [
        ("5000 5000 6000 44", "ok"),
        (" ", "it does not know ann"),
        ("5001 5000 6000", "ann has the uid 5001 there, and 5000 on the login node"),
        ("5000 5000", "ann is not in the group 6000 there"),
    ],
)
def test_a_user_must_have_the_same_uid_and_shared_groups_as_on_the_login_node(said, verdict):
    assert identity_verdict("ann", [5000, 5000, 27, 6000], said) == verdict


def test_a_node_is_slow_only_beside_its_like():
    seconds = {"a": 1.0, "b": 1.9, "c": 1.0, "slow": 4.0, "old1": 5.0, "old2": 6.0, "alone": 50.0}
    kinds = {name: name[:3] if name.startswith(("old", "alone")) else "new" for name in seconds}
    assert far_slower(seconds, kinds) == {"slow": 4.0}


@given(st.dictionaries(st.sampled_from("abcdefg"), st.lists(st.sampled_from("PQR"), min_size=1, unique=True)))
def test_every_node_that_shares_a_partition_is_in_a_pair_that_shares_one(partitions):
    def share(one, other):
        return one != other and not set(partitions[one]).isdisjoint(partitions[other])

    pairs = pairs_among(partitions)
    assert all(share(*pair) for pair in pairs)
    assert set().union(*pairs) == {one for one in partitions if any(share(one, other) for other in partitions)}


@given(st.dictionaries(st.sampled_from(["ids", "mpi"]), st.text("ab :/", max_size=9).map(str.strip)), st.text("x \n"))
def test_a_jobs_words_are_found_among_whatever_a_prolog_prints(said, noise):
    assert said_in("".join(f"{noise}\nmuster-verify {key} {value}\n" for key, value in said.items())) == said


def test_nodes_that_are_alike_share_a_row_and_each_fault_has_a_line():
    good, bad = {"job": "ok", "gpus": "ok"}, {"job": "ok", "gpus": "a job sees 3 of its 4 GPUs"}
    lines = list(report_lines("ann", Verdicts({"g1": good, "g2": good, "g3": bad})))
    assert [line.split()[:5] for line in lines[1:3]] == [
        ["g[1-2]", "ok", "-", "-", "ok"],
        ["g3", "ok", "-", "-", "FAILED"],
    ]
    assert lines[3:] == ["g3: gpus: a job sees 3 of its 4 GPUs", "2 of 3 nodes passed, as ann."]
