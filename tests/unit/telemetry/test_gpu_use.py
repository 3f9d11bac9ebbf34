"""GPUs as NVML shows them, and each job's use of them."""

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.nvml import Card, read_cards
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.gpu_use import (
    GpuUse,
    indexes_on,
    uses_in,
    with_use,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.gpu_sampler import Sampler
from ansible_collections.muster.hpc.plugins.module_utils._host.textfile import as_text
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families
from stand_ins.nvml import GIB, Nvml, card

DETAILS = """JobId=7 JobName=train
   JOB_GRES=gpu:a100:4
     Nodes=g[1-2] CPU_IDs=0-1 Mem=100 GRES=gpu:a100:1(IDX:0)
     Nodes=g3 CPU_IDs=0 Mem=100 GRES=mps:100(0/100),gpu:a100:2(IDX:1-2),gpu:t4:1(IDX:5)
"""


class Controller:
    """With job 7 on the first GPU of g1."""

    gres, comment, is_down, state = "gpu:a100:2", "the site's", False, "RUNNING"

    def __init__(self):
        self.updates = 0

    def node(self, name):
        return self

    def job_fields(self, fields, *options):
        if self.is_down:
            raise MusterError("Unable to contact slurm controller")
        if self.state not in options[-1]:
            return []
        return [dict(zip(fields, ("7", "5_2", "ann", "g[1-3]", self.comment)))]

    def printed(self, program, *arguments):
        if arguments[0] == "update":
            assert arguments[1] == "JobId=5_2"
            self.comment, self.updates = arguments[2].removeprefix("AdminComment="), self.updates + 1
        return DETAILS


def cards(percent=80):
    return read_cards(Nvml(card("GPU-b", 1), card("GPU-a", 0, percent, 10 * GIB)))


def test_a_card_is_read_whole_a_lost_one_is_none_and_nothing_stays_open():
    library = Nvml(card("GPU-a", 3, 80, GIB), None)
    assert (read_cards(library), library.opened) == ([Card("GPU-a", 3, 80, GIB, 40 * GIB, 61, 89, 0), None], 0)


def test_an_index_is_read_for_its_node_and_of_gpus_alone():
    assert [indexes_on(node, DETAILS) for node in ("g2", "g3", "g4")] == [[0], [1, 2, 5], []]


@pytest.mark.parametrize(("in_driver_order", "uuid"), [(False, "GPU-a"), (True, "GPU-b")])
def test_a_job_has_the_card_that_slurm_counts_first(in_driver_order, uuid):
    figures = Sampler(Controller(), "g1", in_driver_order).sample(cards(), {7})
    assert ("gpu_job", {"uuid": uuid, "job_id": "5_2", "user": "ann"}, 1) in figures


@pytest.mark.parametrize("state", ["CONFIGURING", "SUSPENDED"])
def test_a_job_that_did_not_run_when_it_was_first_seen_is_measured_once_it_does(state):
    slurm = Controller()
    sampler = Sampler(slurm, "g1", False)
    slurm.state = state
    sampler.sample(cards(), {7})
    slurm.state = "RUNNING"
    figures = sampler.sample(cards(), {7})
    assert ("gpu_job", {"uuid": "GPU-a", "job_id": "5_2", "user": "ann"}, 1) in figures


def test_the_mean_outlives_a_restart_and_the_job_is_seldom_written_to():
    slurm = Controller()
    for percent in (100, 0):
        sampler = Sampler(slurm, "g1", False)
        for _sample in range(64):
            sampler.sample(cards(percent), {7})
    assert (slurm.comment, slurm.updates) == ("the site's muster-gpu:g1:1x50%:10240/40960M:128", 9)


@pytest.mark.parametrize(("gres", "percent"), [("gpu:1g.5gb:7", 80), ("gpu:a100:2", None)])
def test_a_job_on_a_split_card_is_unknown_and_never_idle(gres, percent):
    slurm = Controller()
    slurm.gres = gres
    Sampler(slurm, "g1", False).sample(cards(percent), {7})
    assert slurm.updates == 0


def test_the_cards_are_measured_while_slurm_is_down():
    slurm = Controller()
    slurm.is_down = True
    assert ("gpu_utilization_ratio", {"uuid": "GPU-a"}, 0.8) in Sampler(slurm, "g1", False).sample(cards(), {7})


@given(st.text().map(str.strip), st.lists(st.integers(0, 10**6), min_size=5, max_size=5))
def test_a_note_replaces_only_its_own_nodes(text, numbers):
    old, other, new = GpuUse("g1", 1, 1, 1, 1, 1), GpuUse("g10", 2, 2, 2, 2, 2), GpuUse("g1", *numbers)
    comment = with_use(with_use(with_use(text, old), other), new)
    assert (uses_in(comment), comment.startswith(text)) == ([other, new], True)


@given(st.text(st.characters(max_codepoint=126, min_codepoint=32) | st.just("\n")))
def test_a_label_stays_text_for_prometheus(text):
    (metric,) = text_string_to_metric_families(as_text([("gpu_job", {"user": text}, 1)]))
    assert metric.samples[0].labels == {"user": text}
