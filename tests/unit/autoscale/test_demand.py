from collections import Counter

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.replies import parse_cluster
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.buckets import Buckets
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.demand import calculate
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.gridengine_layout import Access
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.model import (
    FABRIC,
    HOSTNAME,
    Chunk,
    Limit,
    Machine,
    Offer,
    Request,
    Shape,
    Want,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_nodes import definitions
from hypothesis import given
from hypothesis import strategies as st

SETTINGS = Settings.of({}, "settings")


def job(name="1", copies=1, tasks=1, wants=(), scatter=False, exclusive=False, group="", **uses):
    return Request(name, Shape((Chunk(copies, tuple(uses.items()), tuple(wants)),), scatter, exclusive, group), tasks)


def offer(name="a", room=100, group="", **values):
    return Offer(name, "size", {**values, FABRIC: group}, (Limit(name + group, name + group, room),), group)


def made(requests, offers, machines=()):
    return Counter(
        each.dormant.nodearray + each.dormant.placement_group for each in calculate(requests, machines, offers).new
    )


@pytest.mark.parametrize(
    ("request_", "count"),
    [
        (job(tasks=9, ncpus=1), 3),
        (job(tasks=4, ncpus=1, mem=6), 4),
        (job(tasks=3, ncpus=1, exclusive=True), 3),
        (job(copies=3, ncpus=1, exclusive=True), 1),
        (job(copies=3, ncpus=1, scatter=True), 3),
        (job(copies=3, tasks=4, ncpus=1, scatter=True), 3),
        (job(tasks=4, ncpus=1, scatter=True), 1),
        (job(copies=6, ncpus=4), 0),
        (job(tasks=10**9, ncpus=4), 5),
        (job(licence=1), 0),
    ],
)
def test_how_many_nodes_a_job_needs(request_, count):
    assert made([request_], [offer(room=5, ncpus=4, mem=10)])["a"] == count


def test_the_first_offer_that_suits_is_taken_and_the_next_at_its_limit():
    offers = [offer("cpu", 1, ncpus=4), offer("gpu", ncpus=4, ngpus=1, kind="x")]
    assert made([job(tasks=8, ncpus=1)], offers) == {"cpu": 1, "gpu": 1}
    assert made([job(ncpus=1, wants=[Want("kind", "like", ("X*",))])], offers) == {"gpu": 1}


def test_a_tightly_coupled_job_stays_in_one_group_and_prefers_one_that_is_up():
    offers = [offer(ncpus=4), offer(room=2, group="1", ncpus=4), offer(room=3, group="2", ncpus=4)]
    assert made([job(copies=3, ncpus=4, group=FABRIC)], offers) == {"a2": 3}
    up = [Machine(name, {FABRIC: "old"}, {"ncpus": 4}) for name in "xyz"]
    assert made([job(copies=3, ncpus=4, group=FABRIC)], offers, up) == {}


def test_a_job_that_names_a_host_keeps_that_one_and_starts_none():
    up = [Machine(name, {HOSTNAME: name}, {"ncpus": 1}) for name in "xy"]
    assert made([job(tasks=2, ncpus=1, wants=[Want(HOSTNAME, "==", "y")])], [offer(ncpus=4)], up) == {}
    assert [each.job_ids for each in up] == [[], ["1"]]


@given(
    st.lists(st.tuples(st.integers(1, 3), st.integers(1, 5), st.integers(1, 9), st.integers(0, 20), st.booleans())),
    st.integers(0, 9),
)
def test_no_node_is_overfilled_no_limit_passed_and_only_a_limit_leaves_a_job_that_fits(jobs, room):
    requests = [
        job(str(at), copies, tasks, exclusive=alone, ncpus=cpus, mem=mem)
        for at, (copies, tasks, cpus, mem, alone) in enumerate(jobs)
    ]
    demand = calculate(requests, [], [offer(room=room, ncpus=8, mem=16)])
    placed = [
        (each.tasks - demand.unplaced.get(each.job_id, 0)) * copies * cpus
        for each, (copies, _t, cpus, *_r) in zip(requests, jobs)
    ]
    assert len(demand.new) <= room
    assert all(each.job_ids and min(each.free["ncpus"], each.free["mem"]) >= 0 for each in demand.new)
    assert sum(placed) == sum(8 - each.free["ncpus"] for each in demand.new)
    for key in demand.unplaced:
        copies, _tasks, cpus, mem, _alone = jobs[int(key)]
        assert cpus > 8 or mem > 16 or len(demand.new) + copies > room


def buckets(*arrays, settings=SETTINGS):
    def bucket(size, figures):
        machine = {"vcpuCount": 4, "pcpuCount": 2, "memory": 32, "gpuCount": figures.pop("gpus", 0)}
        return {"definition": {"machineType": size}, "virtualMachine": machine, "maxCount": 100, **figures}

    listed = [
        {"name": name, "nodearray": {"Region": "r", **fields}, "buckets": [bucket(name, dict(figures))]}
        for name, fields, figures in arrays
    ]
    return Buckets(parse_cluster({"nodearrays": listed}), [], settings, "slurm", {})


def quota(family, regional=400):
    return {"familyQuotaCoreCount": family, "familyConsumedCoreCount": 0, "regionalQuotaCoreCount": regional}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (quota(8), ({}, quota(12)), {"a": 2, "b": 3}),
        (quota(8), ({}, quota(8)), {"a": 2, "b": 2}),
        (quota(8, 12), ({}, quota(40, 12)), {"a": 2, "b": 1}),
        (quota(8, 8), ({"Interruptible": True}, quota(0, 12)), {"a": 2, "b": 3}),
        ({"quotaCoreCount": 8}, ({}, {"quotaCoreCount": 12}), {"a": 2, "b": 3}),
        (quota(8, 8), ({"Priority": 2}, quota(12, 8)), {"b": 2}),
    ],
    ids=["two families", "equal quotas", "one region", "spot", "an older server", "priority"],
)
def test_two_sizes_share_only_the_regions_quota(first, second, expected):
    found = buckets(("a", {}, first), ("b", *second))
    assert made([job(tasks=50, ncpus=4)], [found.offer(*each) for each in found]) == expected


def test_slurms_nodes_follow_the_array():
    slurm = {"Configuration": {"slurm": {"node_prefix": "My_", "partition": "gpu"}}}
    found = buckets(("Big_GPU", slurm, {"gpus": 2, "maxPlacementGroupSize": 40}), ("none", {}, {"maxCount": 0}))
    cloud, warnings = definitions(found, Settings.of({"idle_timeout": {"Big_GPU": 60}}, "settings"))
    (hosts, node), partition = *cloud["nodes"].items(), cloud["partitions"]["gpu"]
    assert hosts == partition["hosts"] == "my-big-gpu-[1-40]"
    assert [node["conf"][key][0] for key in ("CPUs", "ThreadsPerCore", "RealMemory", "Gres")] == [
        "4",
        "2",
        "31130",
        "gpu:2",
    ]
    assert (partition["conf"]["SuspendTime"], node["gres_conf"][0]["File"]) == (["60"], ["/dev/nvidia[0-1]"])
    assert "none has no room" in warnings[0]


@given(st.sets(st.sampled_from(["@gpu", "@lab", "n1"])))
def test_the_lists_of_a_queue_on_any_host_are_among_those_that_a_job_is_tried_against(places):
    queue = dict.fromkeys(Access._fields, "NONE")
    queue |= {"user_lists": "staff,[@lab=NONE],[n1=a b]", "projects": "NONE, [@gpu=vision,speech]"}
    access = Access.at(queue, places)
    assert access in Access.anywhere(queue)
    assert access.user_lists == (("a", "b") if "n1" in places else () if "@lab" in places else ("staff",))
    assert ("projects=vision,speech" in access.queue_key("all.q")) == ("@gpu" in places)
