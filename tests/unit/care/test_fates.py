"""What a restore makes of each job of a backup."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._engine.care import Entry, JobsHere
from ansible_collections.muster.hpc.plugins.module_utils._families.care.fates import Evidence, fates_of, newer_jobs
from ansible_collections.muster.hpc.plugins.module_utils._families.care.head import next_number
from hypothesis import given
from hypothesis import strategies as st

RUNS, WAITS = Entry("7.1", "7", ["n1"], started=50), Entry("7", "7", tasks=1, submitted=40)
HAS_IT, HAS_NONE = {"n1": JobsHere(["7.1"], ["7.1"])}, {"n1": JobsHere()}
HELD, ARRAY = Entry("7", "7", tasks=1, is_held=True), Entry("7", "7", tasks=5)


def fate(entry, last=None, nodes=None, ended=()):
    fates = fates_of([entry], Evidence(last, nodes or {}, ended, began=100))
    return " ".join(name for name, entries in vars(fates).items() if entries) or "stays"


@pytest.mark.parametrize(
    ("entry", "evidence", "expected"),
    [
        pytest.param(RUNS, {"nodes": HAS_IT}, "stays", id="on its node"),
        pytest.param(RUNS, {"nodes": {"n1": JobsHere([], ["7.1"])}}, "stays", id="its node has yet to report its end"),
        pytest.param(RUNS, {"nodes": {"n1": JobsHere(["7"], ["7"])}}, "stays", id="its node names no task"),
        pytest.param(RUNS, {}, "stays", id="its node is out of reach"),
        pytest.param(RUNS, {"last": [RUNS]}, "stays", id="out of reach, and last seen running"),
        pytest.param(RUNS, {"nodes": HAS_NONE}, "ended", id="gone from its node"),
        pytest.param(RUNS, {"last": []}, "ended", id="out of reach, and gone from the last queue"),
        pytest.param(RUNS, {"ended": ["7.1"]}, "ended", id="out of reach, and accounted for"),
        pytest.param(RUNS, {"nodes": HAS_NONE, "last": [WAITS]}, "requeued", id="requeued since"),
        pytest.param(RUNS, {"nodes": HAS_NONE, "last": [HELD]}, "requeued held_since", id="requeued and held since"),
        pytest.param(RUNS, {"last": [ARRAY], "ended": ["7.1"]}, "ended", id="a task of an array that goes on"),
        pytest.param(WAITS, {"last": [WAITS]}, "stays", id="still waits"),
        pytest.param(WAITS, {"last": [HELD]}, "held_since", id="held since"),
        pytest.param(WAITS, {}, "doubtful", id="nothing is known"),
        pytest.param(WAITS, {"ended": ["7"]}, "ended", id="has run"),
        pytest.param(WAITS, {"last": []}, "doubtful", id="dropped by an earlier restore"),
        pytest.param(ARRAY, {"last": [WAITS]}, "doubtful", id="some of its tasks have run"),
        pytest.param(Entry("9", "9", submitted=101), {}, "stays", id="submitted during the restore"),
    ],
)
def test_each_job_meets_the_fate_that_the_evidence_gives(entry, evidence, expected):
    assert fate(entry, **evidence) == expected


@given(st.sampled_from([None, [], [WAITS], [RUNS], [HELD]]), st.sampled_from([(), ["7", "7.1"]]))
def test_a_job_that_its_node_has_stays_whatever_else_is_said(last, ended):
    assert fate(RUNS, last, HAS_IT, ended) == "stays"


@pytest.mark.parametrize(
    ("saved", "last", "nodes", "newer"),
    [
        pytest.param([RUNS], [RUNS], HAS_IT, [], id="ran already"),
        pytest.param([WAITS], [WAITS], HAS_NONE, [], id="waited already"),
        pytest.param([WAITS], None, HAS_IT, ["7.1"], id="started since"),
        pytest.param([], [WAITS], {}, ["7"], id="submitted since"),
        pytest.param([RUNS], None, {"n2": HAS_IT["n1"]}, ["7.1"], id="runs again elsewhere"),
        pytest.param([RUNS], [Entry("7.1", "7", ["n1"], started=90)], {}, ["7.1"], id="runs again there"),
    ],
)
def test_a_job_is_newer_if_the_restored_scheduler_would_end_it(saved, last, nodes, newer):
    assert newer_jobs(saved, last, nodes) == newer


@given(st.integers(0, 9_999_999), st.integers(0, 9_999_999))
def test_job_numbers_neither_go_back_nor_pass_the_highest(saved, replaced):
    assert max(saved, replaced) <= next_number(saved, replaced) <= 9_999_999


def test_job_numbers_skip_only_if_nobody_knows_how_far_they_had_got():
    assert (next_number(10, 25), next_number(10, 0)) == (25, 1_000_010)
