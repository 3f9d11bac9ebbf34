"""From node arrays to slurm.conf and gres.conf, by azslurm's settings."""

from contextlib import suppress

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.cyclecloud.replies import parse_cluster
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf, parse_line
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.buckets import Buckets
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_dynamic import conf_of_started
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.slurm_nodes import definitions
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.defaults import Abilities
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import (
    NodeDefinition,
    PartitionDefinition,
    Record,
)
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import render
from hypothesis import given
from hypothesis import strategies as st

NVIDIA, AMD = "Standard_NC24ads_A100_v4", "Standard_ND96isr_MI300X_v5"


def cluster_of(slurm, sizes=((NVIDIA, 2),)):
    machine = {"vcpuCount": 4, "pcpuCount": 4, "memory": 32}
    buckets = [
        {"definition": {"machineType": size}, "virtualMachine": {**machine, "gpuCount": gpus}, "maxCount": 2}
        for size, gpus in sizes
    ]
    own = {"name": "a", "nodearray": {"Configuration": {"slurm": slurm}}, "buckets": buckets}
    return parse_cluster({"nodearrays": [own]})


def written(slurm, resources=None, sizes=((NVIDIA, 2),), built=(), **record):
    """slurm.conf, the lines of gres.conf, and the warnings."""
    rules = [{"select": {}, "name": name, "value": value} for name, value in (resources or {}).items()]
    settings = Settings.of({"default_resources": rules}, "it")
    cloud, warnings = definitions(Buckets(cluster_of(slurm, sizes), [], settings, "slurm", {}), settings, built)
    files = render(Record(cloud=cloud, **record), Abilities((24, 11)))
    return SlurmConf.parse(files["slurm.conf"]), files["gres.conf"].splitlines()[1:], " ".join(warnings)


@pytest.mark.parametrize(
    ("slurm", "resources", "size", "gres", "files"),
    [
        ({}, {"slurm_gpus": "node.gpu_count"}, (NVIDIA, 2), "gpu:2", "/dev/nvidia[0-1]"),
        ({}, {"slurm_gpus": 8}, (NVIDIA, 0), "gpu:8", "/dev/nvidia[0-7]"),
        ({}, {"slurm_gpus": 0}, (NVIDIA, 2), None, None),
        ({}, {}, (AMD, 3), "gpu:3", "/dev/dri/renderD[128,136,144]"),
        ({}, {}, ("Standard_NV28adms_V710_v5", 1), "gpu:1", "/dev/dri/renderD128"),
        ({"gpu_device_config": "/dev/dri/renderD[129-130]"}, {}, (AMD, 2), "gpu:2", "/dev/dri/renderD[129-130]"),
    ],
)
def test_a_nodes_gpus(slurm, resources, size, gres, files):
    conf, lines, _warnings = written(slurm, resources, [size])
    assert (conf.nodes["a-1"].get("gres"), conf.nodes["a-1"]["features"]) == (gres, "cloud")
    flag = "nvidia_gpu_env" if "nvidia" in str(files) else "amd_gpu_env"
    assert lines == ([f"NodeName=a-[1-2] Name=gpu File={files} Flags={flag}"] if files else [])


@pytest.mark.parametrize(
    ("slurm", "memory", "megabytes"),
    [
        ({}, None, 31130),
        ({}, "node.memory", 32768),
        ({}, "memory::15g", 15360),
        ({}, "15g", 15360),
        ({"dampen_memory": 25}, "memory::15g", 24576),
    ],
)
def test_a_nodes_memory(slurm, memory, megabytes):
    conf, _lines, warnings = written(slurm, {"slurm_memory": memory} if memory else {})
    assert conf.nodes["a-1"]["realmemory"] == str(megabytes)
    assert ("slurm_memory has no effect" in warnings) == bool(slurm)


@pytest.mark.parametrize(
    ("slurm", "resources", "words"),
    [
        ({}, {"slurm_memory": 15000}, "A plain number is bytes"),
        ({}, {"slurm_gpus": "many"}, "slurm_gpus many"),
        ({"gpu_device_config": "/dev/nvidia0"}, {}, "has 2 GPUs, not 1"),
        ({"gpu_device_config": "/dev/a Count=9"}, {}, "Give device files"),
        ({"dynamic_feature": "a%b"}, {}, "'Feature=a%b' in slurm.dynamic_feature"),
        ({"dynamic_config": '-Z --conf "Feature=a Comment=$HOME"'}, {}, "in slurm.dynamic_config"),
        ({"dynamic_feature": "a", "max_node_count": "all"}, {}, "slurm.max_node_count 'all'"),
    ],
)
def test_a_bad_setting_is_refused_with_its_array(slurm, resources, words):
    with pytest.raises(MusterError, match=f"The node array a .*{words}"):
        written(slurm, resources)


def test_a_size_that_cannot_take_the_firsts_place_is_named():
    assert f"never starts {AMD}, which" in written({}, sizes=[(NVIDIA, 2), ("Standard_NC48_v4", 2), (AMD, 2)])[2]


@pytest.mark.parametrize(
    "slurm", [{"dynamic_feature": "dyn,more"}, {"dynamic_config": '-Z --conf "Feature=dyn Weight=5"'}]
)
def test_an_array_of_dynamic_nodes_is_a_partition_of_its_first_feature(slurm):
    conf, lines, warnings = written(slurm, nodes={"c1": NodeDefinition("c1")})
    assert (list(conf.nodes), lines, warnings) == (["c1"], [], "")
    assert {name: each["nodes"] for name, each in conf.partitions.items()} == {"batch": "c1", "a": "ans"}
    assert [conf.get(key) for key in ("NodeSet", "MaxNodeCount", "GresTypes", "SuspendExcNodes")] == [
        "nodeset=ans feature=dyn",
        "10000",
        "gpu",
        "c1",
    ]


def test_the_admins_node_sets_and_limit_stay():
    own = {"NodeSet": ["fat Feature=fat"], "MaxNodeCount": ["50"]}
    partitions = {"a": PartitionDefinition(conf={"Nodes": ["fat"]})}
    conf = written({"dynamic_feature": "dyn"}, conf=own, partitions=partitions)[0]
    assert (len(conf.settings["nodeset"]), conf.get("MaxNodeCount"), conf.partitions["a"]["nodes"]) == (
        2,
        "50",
        "fat,ans",
    )


def test_the_fixed_nodes_that_such_an_array_has_already_stay_in_its_partition():
    assert written({"dynamic_feature": "dyn"}, built={"a-1", "a-2"})[0].partitions["a"]["nodes"] == "a-[1-2],ans"


@given(st.sampled_from(["dynamic_feature", "dynamic_config"]), st.text("Feature=ab, \"'-Z%$\\\n#", max_size=12))
def test_whatever_a_template_gives_slurmd_stays_a_list_of_settings(key, text):
    given_ = text if key == "dynamic_feature" else f'-Z --conf "Feature={text}"'
    with suppress(MusterError):
        conf = conf_of_started(cluster_of({key: given_}).nodearrays["a"], "S", 9, 0)
        assert set(conf).isdisjoint("\"'%$\\\n#")
        assert dict(parse_line(conf))["Feature"].endswith("S,cloud")
