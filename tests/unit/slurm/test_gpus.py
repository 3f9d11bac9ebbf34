"""GPUs' types and lines in gres.conf, and the health check's count."""

import threading
from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import NoAnswerError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply, Runner
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import health
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import (
    Action,
    Configuration,
    action_for,
    reshaped_nodes,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge
from ansible_collections.muster.hpc.plugins.module_utils._host.gpus import Gpu, gpu_type
from hypothesis import given, settings
from hypothesis import strategies as st
from stand_ins.machine import ScriptedRunner

SMALL, LARGE = "NVIDIA A100-SXM4-40GB", "NVIDIA A100 80GB PCIe"
PRODUCTS = [SMALL, LARGE, "NVIDIA GeForce RTX 4070", "NVIDIA GeForce RTX 4070 Ti", "NVIDIA H100 NVL", "Tesla T4"]
HARDWARE = {"boards": 1, "sockets_per_board": 2, "cores_per_socket": 4, "threads_per_core": 1, "cpus": 8}


def node(*products, **more):
    gpus = [Gpu(f"/dev/nvidia{at}", gpu_type(each), at % 2, each) for at, each in enumerate(products)]
    return {"hardware": {**HARDWARE, "memory_mb": 9000}, "gpus": encode(gpus), **more}


def edit(record, nodes, **asked):
    asked = {"controllers": [{"name": "head", "hostname": "head"}], "nodes": nodes, **asked}
    return merge(record, asked, pmix=False, resolves=bool)


def built(record=None, shared=(), **nodes):
    done = edit(record or Record(), nodes, shared_gres_conf=list(shared))
    assert not done.failed_nodes
    return done.record


def files(record):
    return Configuration.of(render(record, Abilities((24, 11))))


def gres(record):
    return {name: each["gres"] for name, each in files(record).conf.nodes.items()}


def by_an_earlier_release(record):
    """It kept no product, and gave every GPU the short type."""
    nodes = {
        name: replace(each, gpus=tuple(Gpu(gpu.file, gpu_type(gpu.product), gpu.socket) for gpu in each.gpus))
        for name, each in record.nodes.items()
    }
    return replace(record, nodes=nodes)


def test_one_model_has_the_short_type_on_every_node_that_joins():
    assert gres(built(built(g1=node(SMALL)), g2=node(SMALL))) == {"g1": "gpu:a100:1", "g2": "gpu:a100:1"}


def test_a_new_nodes_type_tells_its_model_from_the_one_that_the_cluster_has():
    record = built(built(built(g1=node(SMALL)), g2=node(LARGE)), g3=node(LARGE, SMALL))
    assert gres(record) == {"g1": "gpu:a100:1", "g2": "gpu:a100_80gb_pcie:1", "g3": "gpu:a100_80gb_pcie:1,gpu:a100:1"}


def test_of_two_models_that_come_together_neither_takes_the_short_type():
    assert gres(built(g1=node(SMALL), g2=node(LARGE))) == {"g1": "gpu:a100-sxm4-40gb:1", "g2": "gpu:a100_80gb_pcie:1"}


def test_a_built_cluster_keeps_a_type_that_two_models_share_and_a_new_node_does_not_get_it():
    nodes = {"g1": node(SMALL), "g2": node(LARGE)}
    record = built(by_an_earlier_release(built(**nodes)), **nodes, g0=node(LARGE))
    assert gres(record) == {"g0": "gpu:a100_80gb_pcie:1", "g1": "gpu:a100:1", "g2": "gpu:a100:1"}


def test_a_driver_that_adds_the_brand_changes_no_type():
    record = built(g1=node("A100-SXM4-40GB"), g2=node(LARGE))
    assert gres(built(record, g1=node(SMALL))) == gres(record)


def test_a_card_that_was_swapped_for_another_model_gets_that_models_type():
    record = built(g1=node(SMALL), g2=node(SMALL))
    assert gres(built(record, g2=node(LARGE)))["g2"] == "gpu:a100_80gb_pcie:1"


def test_a_removed_node_keeps_its_claim_on_a_type():
    record = built(g1=node(SMALL))
    assert gres(built(replace(record, nodes={}, removed=record.nodes), g2=node(LARGE))) == {
        "g2": "gpu:a100_80gb_pcie:1"
    }


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.lists(st.sampled_from(PRODUCTS), min_size=1, max_size=3), max_size=4))
def test_in_any_order_of_joining_types_last_and_each_is_one_models_as_autodetect_names_it(runs):
    record, nodes = Record(), {}
    for products in runs:
        nodes |= {f"g{len(nodes) + at}": node(each) for at, each in enumerate(products)}
        before, record = record, built(record, **nodes)
        assert all(record.nodes[name] == known for name, known in before.nodes.items())
    pairs = {(gpu.type, gpu.product) for each in record.nodes.values() for gpu in each.gpus}
    assert len(pairs) == len({kind for kind, product in pairs}) == len({product for kind, product in pairs})
    assert all(kind in product.lower().replace(" ", "_") for kind, product in pairs)


@pytest.mark.parametrize(
    ("file", "flags"),
    [("/dev/nvidia0", " Flags=nvidia_gpu_env"), ("/dev/dri/renderD128", " Flags=amd_gpu_env"), ("/dev/accel0", "")],
)
def test_jobs_get_only_the_variable_of_their_gpus_vendor(file, flags):
    written = files(built(g1={**node(), "gpus": [{"file": file}]})).files["gres.conf"]
    assert written.splitlines()[-1] == f"NodeName=g1 Name=gpu File={file}{flags}"


def edited(configuration, old, new):
    assert old in configuration.files["gres.conf"]
    return Configuration.of({**configuration.files, "gres.conf": configuration.files["gres.conf"].replace(old, new)})


def test_a_built_cluster_gets_the_flags_under_its_running_jobs():
    after = files(built(g1=node(SMALL, SMALL)))
    before = edited(after, " Flags=nvidia_gpu_env", "")
    assert (reshaped_nodes(before, after), action_for(before, after, (24, 11))) == ([], Action.RECONFIGURE)
    assert reshaped_nodes(after, edited(after, "nvidia_gpu_env", "nvidia_gpu_env,CountOnly")) == ["g1"]
    assert reshaped_nodes(after, edited(after, "Cores=0-3", "Cores=4-7")) == ["g1"]


@pytest.mark.parametrize(
    ("shared", "own", "has_cores"),
    [
        (["AutoDetect=nvml"], [], False),
        (["nodename=g[1-4] autodetect=NVML"], [], False),
        (["NodeName=g2 AutoDetect=nvml"], [], True),
        (["NodeName=g1 AutoDetect=off", "AutoDetect=nvml"], [], True),
        (["AutoDetect=nvml"], ["AutoDetect=off"], True),
    ],
)
def test_no_cores_are_written_where_slurmd_detects_them(shared, own, has_cores):
    written = files(built(shared=shared, g1=node(SMALL, gres_conf=own))).files["gres.conf"]
    assert "File=/dev/nvidia0" in written
    assert ("Cores=0-3" in written) == has_cores


def test_a_built_cluster_with_autodetect_loses_its_cores_under_its_running_jobs():
    after = files(built(shared=["AutoDetect=nvml"], g1=node(SMALL)))
    assert reshaped_nodes(edited(after, "Flags=nvidia_gpu_env", "Cores=0-3"), after) == []


def test_a_split_card_is_no_part_of_a_detected_definition_and_splitting_one_is_a_loss():
    split = node(SMALL, SMALL)
    split["gpus"][1]["slices"] = 7
    assert gres(built(g1=split)) == {"g1": "gpu:a100:1"}
    assert "1 of its 2 GPUs" in edit(built(g1=node(SMALL, SMALL)), {"g1": split}).failed_nodes["g1"]


def faults(runner, promised, root, monkeypatch, **checks):
    (root / "dev").mkdir()
    (root / "dev/nvidia0").touch()
    monkeypatch.setattr(health, "find_nvidia_smi", lambda: "smi")
    return health.find_faults(health.Checks("g1", **checks), SimpleNamespace(gres=promised, memory_mb=1), runner, root)


@pytest.mark.parametrize(
    ("promised", "found"), [("gpu:1g.5gb:2(S:0)", []), ("gpu:a100:1,gpu:1g.5gb:2", ["2 of its 3 GPUs"])]
)
def test_the_health_check_counts_slices_and_misses_a_card_beside_them(promised, found, tmp_path, monkeypatch):
    report = '<gpu id="0"><current_mig>Enabled</current_mig><mig_device><mig_device><minor_number>0</minor_number>'
    assert faults(ScriptedRunner(smi=lambda *asked: report), promised, tmp_path, monkeypatch) == found


class Hanging(Runner):
    """Only findmnt answers. Each of the others waits until all have been started."""

    def __init__(self, count):
        super().__init__(print)
        self.all_started, self.timeouts = threading.Barrier(count), []

    def run(self, command, *, timeout=60, **options):
        if command[0] == "findmnt":
            return Reply(0, "nfs4")
        self.timeouts.append(timeout)
        self.all_started.wait(10)
        raise NoAnswerError(f"`{command[0]}` gave no answer within {timeout} s.")


def test_whatever_hangs_is_found_long_before_slurmd_ends_the_check(tmp_path, monkeypatch):
    runner = Hanging(3)
    found = faults(runner, "gpu:1", tmp_path, monkeypatch, mounts=["/home"], free_mb={"/scratch": 1})
    assert found == ["/home gives no answer", "/scratch gives no answer", "nvidia-smi gives no answer"]
    assert max(runner.timeouts) <= 30
