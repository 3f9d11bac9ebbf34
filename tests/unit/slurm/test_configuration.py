"""From a request to the files, and from two sets of files to an action."""

import json
from dataclasses import replace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import changes
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.changes import Action, Configuration
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Record, load_record, save_record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import merge

OLD, MIDDLE, NEW = (22, 5), (24, 5), (24, 11)


def node(cores=4, memory=128517, gpus=0, threads=1, **more):
    hardware = {"boards": 1, "sockets_per_board": 2, "cores_per_socket": cores // 2, "threads_per_core": threads}
    return {
        "hardware": {**hardware, "cpus": cores * threads, "memory_mb": memory},
        "gpus": [{"file": f"/dev/nvidia{minor}", "type": "a100", "socket": minor // 4} for minor in range(gpus)],
        **more,
    }


def edit(record=None, **asked):
    asked = {"controllers": [{"name": "head", "hostname": "head"}], "exclusive": True, **asked}
    return merge(record or Record(), asked, pmix=False, resolves=lambda address: address != "nowhere")


def built(record=None, **asked):
    return edit(record, **asked).record


def files(record):
    return Configuration.of(render(record, Abilities(NEW)))


BASE = built(nodes={"c01": node(), "g01": node(gpus=8)})


def test_the_default_is_confinement_and_one_partition_with_memory_that_fits_every_node():
    written = files(built(nodes={"big": node(4, 100000), "small": node(32, 100000)}))
    assert written.conf.partitions == {"batch": {"nodes": "ALL", "default": "YES", "defmempercpu": str(97000 // 32)}}
    assert written.conf.get("ProctrackType") == "proctrack/cgroup"
    assert "ConstrainDevices=yes" in written.files["cgroup.conf"]


@pytest.mark.parametrize(
    ("conf", "own", "expected"),
    [
        ({"DefMemPerNode": 9}, {}, None),
        ({}, {"defmempercpu": 5}, "5"),
        ({"MaxMemPerCPU": 7}, {}, "7"),
        ({}, {"MaxMemPerNode": 40}, "10"),
    ],
)
def test_the_default_memory_gives_way_to_the_admins(conf, own, expected):
    record = built(BASE, conf=conf, partitions={"p": {"hosts": "c01", **own}})
    assert files(record).conf.partitions["p"].get("defmempercpu") == expected


@pytest.mark.parametrize("memory", [128516, 126000, 129000])
def test_a_drift_in_memory_changes_nothing(memory):
    result = edit(BASE, nodes={"c01": node(memory=memory)})
    assert (result.record, result.failed_nodes) == (BASE, {})


def test_each_node_has_its_own_hardware_and_address():
    nodes = {"c01": node(32, address="c01-ib"), "c02": node(24), "c3": node(32, address="c3-ib")}
    written = files(built(nodes=nodes)).conf.nodes
    assert {name: (each["cpus"], each.get("nodeaddr")) for name, each in written.items()} == {
        "c01": ("32", "c01-ib"),
        "c02": ("24", None),
        "c3": ("32", "c3-ib"),
    }


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (node(gpus=7), "7 of its 8 GPUs"),
        (node(gpus=0), "0 of its 8"),
        (node(2, gpus=8), "2 of its 4 CPUs"),
        (node(memory=64000, gpus=8), "64000 MB"),
    ],
)
def test_detection_never_shrinks_a_node_unless_asked(seen, words):
    result = edit(BASE, nodes={"g01": seen})
    assert result.record == BASE
    assert words in result.failed_nodes["g01"]
    assert built(BASE, nodes={"g01": {**seen, "accept_hardware": True}}) != BASE


def test_more_memory_is_taken_up():
    assert files(built(BASE, nodes={"c01": node(memory=200000)})).conf.nodes["c01"]["realmemory"] == "194000"


def test_gres_lines_are_scoped_and_count_cores_not_threads():
    written = files(built(nodes={"c01": node(), "g[01-02]": node(32, gpus=8, threads=2)}, database_address="head"))
    assert written.files["gres.conf"].splitlines()[1:] == [
        "NodeName=g[01-02] Name=gpu Type=a100 File=/dev/nvidia[0-3] Cores=0-15 Flags=nvidia_gpu_env",
        "NodeName=g[01-02] Name=gpu Type=a100 File=/dev/nvidia[4-7] Cores=16-31 Flags=nvidia_gpu_env",
    ]
    assert written.conf.get("AccountingStorageTRES") == "gres/gpu,gres/gpu:a100"
    assert not files(BASE).conf.get("AccountingStorageTRES")


def test_an_overridden_gres_gets_matching_device_lines():
    written = files(built(BASE, nodes={"g01": node(gpus=7, conf={"Gres": "gpu:big:2,scratch:4G"})}))
    assert written.gres_by_node() == {"g01": ["Name=gpu Type=big File=/dev/nvidia[0-1] Cores=0-1"]}
    assert written.conf.get("GresTypes") == "gpu,scratch"


@pytest.mark.parametrize(
    ("seen", "words"),
    [
        (node(conf={"Gres": "gpu:2"}), "is given 2 GPUs in Gres and shows 0"),
        (node(address="nowhere"), "cannot resolve nowhere"),
    ],
)
def test_a_node_that_cannot_be_defined_fails_alone(seen, words):
    result = edit(BASE, nodes={"c02": seen, "c03": node()})
    assert words in result.failed_nodes["c02"]
    assert result.record.nodes.keys() == {"c01", "g01", "c03"}


@pytest.mark.parametrize(
    ("conf", "kept"),
    [
        ({"Sockets": 1}, {"sockets", "corespersocket", "threadspercore"}),
        ({"CPUs": 3}, {"cpus"}),
        ({"CPUs": 4}, {"cpus", "boards", "socketsperboard", "corespersocket", "threadspercore"}),
    ],
)
def test_detected_processors_never_contradict_an_override(conf, kept):
    assert files(built(nodes={"c": node(threads=2, conf=conf)})).conf.nodes["c"].keys() - {"realmemory"} == kept


def test_a_node_that_left_the_inventory_keeps_its_definition_and_partitions():
    before = built(BASE, partitions={"all": {"hosts": "c01,g01"}, "gpu": {"hosts": "g01"}})
    result = edit(before, nodes={"c01": node()}, listed_nodes="c01", partitions={"all": {"hosts": "c01"}, "gpu": {}})
    assert files(result.record) == files(before)
    assert "g01 left the inventory" in result.warnings[0]


def test_a_node_that_has_not_joined_yet_is_left_out_of_its_partition():
    record = built(BASE, listed_nodes="c[01-02],g01", partitions={"p": {"hosts": "c[01-02]"}})
    assert files(record).conf.partitions["p"]["nodes"] == "c01"


def test_without_exclusive_a_change_keeps_the_rest():
    before = built(BASE, conf={"KillWait": 5}, partitions={"p": {"hosts": "c01", "MaxTime": 5}})
    written = files(built(before, exclusive=False, conf={"WaitTime": 6}, partitions={"p": {"State": "DOWN"}})).conf
    assert (written.get("KillWait"), written.get("WaitTime")) == ("5", "6")
    assert [written.partitions["p"][key] for key in ("nodes", "maxtime", "state")] == ["c01", "5", "DOWN"]


def test_a_built_cluster_keeps_its_paths_whatever_a_later_release_prefers():
    earlier = replace(BASE, built_with={**BASE.built_with, "SlurmdSpoolDir": "/old"})
    assert files(built(earlier)).conf.get("SlurmdSpoolDir") == "/old"


def test_backups_repeat_the_key_and_the_primary_stays_first():
    pair = [{"name": "head", "hostname": "head"}, {"name": "head2", "hostname": "h2", "address": "10.0.0.2"}]
    record = built(BASE, controllers=pair)
    assert files(built(record)).conf.settings["slurmctldhost"] == ["head", "h2(10.0.0.2)"]
    with pytest.raises(MusterError, match="Put head first"):
        edit(record, controllers=pair[::-1])


@pytest.mark.parametrize(
    ("asked", "actions"),
    [
        ({}, [Action.NONE] * 3),
        ({"conf": {"statesavelocation": "/var/spool/slurmctld/"}}, [Action.NONE] * 3),
        ({"conf": {"KillWait": 5}}, [Action.RECONFIGURE] * 3),
        ({"conf": {"MaxJobCount": 5}}, [Action.RESTART_CONTROLLER, Action.RECONFIGURE, Action.RECONFIGURE]),
        ({"nodes": {"c09": node()}}, [Action.RESTART_ALL, Action.RESTART_ALL, Action.RECONFIGURE]),
        ({"nodes": {"c01": node(8)}}, [Action.RESTART_ALL, Action.RECONFIGURE, Action.RECONFIGURE]),
        ({"conf": {"SlurmdPort": 7000}}, [Action.RESTART_ALL] * 3),
    ],
)
def test_the_action_is_the_least_that_this_version_needs(asked, actions):
    after = files(built(BASE, **asked))
    assert [changes.action_for(files(BASE), after, release) for release in (OLD, MIDDLE, NEW)] == actions


def test_the_record_reads_back_whole(tmp_path):
    record = built(
        BASE, topology_conf=["SwitchName=s Nodes=c01"], plugstack_conf=["optional a.so"], partitions={"p": {}}
    )
    record = replace(record, removed={"old": BASE.nodes["g01"]})
    save_record(tmp_path, record)
    assert load_record(tmp_path) == record


@pytest.mark.parametrize(
    ("text", "words"), [(json.dumps({"format": 2}), "Upgrade muster.hpc"), ("{", "damaged"), ("[]", "damaged")]
)
def test_a_record_that_cannot_be_read_is_never_taken_for_an_empty_one(tmp_path, text, words):
    (tmp_path / "record.json").write_text(text)
    with pytest.raises(MusterError, match=words):
        load_record(tmp_path)
