"""default_resources and node.PROPERTY mean what they mean in scalelib."""

import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale import views
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.assembly import undefined_resources
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.constraints import compiled
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.properties import PROPERTIES
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.vm_sizes import family_of
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.burst import LOGIN, Burst

GB = 2**30
ARRAYS = {"htc": {"Configuration": {"site": {"licences": "6", "rack": "r1"}, "tier": "gold"}, "InstanceId": "i-7"}}


def values_with(tmp_path, *rules):
    """Of a VM with 2 cores and 4 GB."""
    return Burst(tmp_path, ARRAYS, default_resources=list(rules)).scaler().look().offers[0].values


@pytest.mark.parametrize(
    ("value", "modifier", "expected"),
    [
        ("node.resources.memgb", {"subtract": "1g"}, 3 * GB),
        ("node.resources.memgb", {"subtract": "memory::512m"}, 3.5 * GB),
        ("node.resources.memgb", {"subtract": GB}, 3 * GB),
        ("node.memory", {"add": "1G"}, 4 * GB + 10**9),
        ("node.memory", {"add": 1}, 4 * GB + 1),
        ("node.memory", {"multiply": 0.5}, 2 * GB),
        ("node.memory", {"divide_floor": 3}, GB),
        ("node.memory", {"divide": "2g"}, 2),
        ("node.resources.memmb.value", {}, 4096),
        ("node.resources.memgb.value", {"subtract": 1}, 3),
        ("node.vcpu_count", {"multiply": "2"}, 4),
        ("node.software_configuration.tier", {}, "gold"),
        ("node.software_configuration.site.rack", {}, "r1"),
        ("node.software_configuration.site.licences", {"divide": 2}, 3),
        ("node.software_configuration.absent", {}, None),
        ("node.vm_family", {}, "standardFsv2Family"),
        ("node.cores_per_socket", {}, 1),
    ],
)
def test_a_rule_gives(tmp_path, value, modifier, expected):
    assert values_with(tmp_path, {"select": {}, "name": "it", "value": value, **modifier}).get("it") == expected


@pytest.mark.parametrize("operand", ["1x", "", None, [1], float("nan"), 10**400])
def test_an_operand_that_is_no_number_or_size_is_named(operand):
    with pytest.raises(MusterError, match=r"it has subtract: .*such as 1g"):
        Settings.of({"default_resources": [{"name": "it", "value": 1, "subtract": operand}]}, "the file")


@pytest.mark.parametrize(
    ("constraint", "holds"),
    [
        ({"memgb": 4 * GB}, True),
        ({"memgb": 4 * GB + 1}, False),
        ({"node.vm_family": "standardFSv2Family"}, True),
        ({"node.vm_family": "standardH*"}, False),
        ({"node.software_configuration.site.rack": "r*"}, True),
        ({"node.exists": False, "node.keep_alive": False}, True),
    ],
)
def test_a_constraint_on_a_bucket(tmp_path, constraint, holds):
    assert compiled(constraint, "it")(values_with(tmp_path)) is holds


def test_a_default_resource_that_the_scheduler_lacks_is_named(tmp_path):
    sources = {"ncpus": "node.pcpu_count", "host": "node.hostname", "step": 1, "tier": "node.resources.step"}
    rules = [{"name": name, "value": value} for name, value in sources.items()]
    (scaler := Burst(tmp_path, ARRAYS, default_resources=rules).scaler()).look()
    assert undefined_resources(scaler) == ["The default resource tier has no effect until the scheduler defines it."]


def test_a_vm_has_every_property(tmp_path):
    def row():
        return next(views.node_rows(burst.scaler().look(), with_new=False)).values

    burst = Burst(tmp_path, ARRAYS)
    burst.cloud.boot_seconds = 100
    burst.submit()
    burst.cycles(2)
    first_seen = burst.clock.now()
    burst.cycles()
    assert row()["node.create_time_remaining"] == 1780
    burst.cycles(6)
    values = row()
    assert {f"node.{name}" for name in PROPERTIES} <= values.keys()
    shown = [values[f"node.{name}"] for name in ("create_time_unix", "last_match_time_unix", "create_time_remaining")]
    assert shown == [first_seen, burst.clock.now(), -1]
    assert (values["node.instance_id"], values["node.hostname_or_uuid"]) == ("i-7", "ip-0A000004")


@pytest.mark.parametrize(
    ("size", "family"),
    [
        ("Standard_F2", "standardFFamily"),
        ("Standard_A2m_v2", "standardAv2Family"),
        ("Standard_B16als_v2", "standardBasv2Family"),
        ("Standard_D8ls_v5", "standardDlsv5Family"),
        ("Standard_E64-32ds_v5", "standardEDSv5Family"),
        ("Standard_HB120rs_v2", "standardHBrsv2Family"),
        ("Standard_HB120-96rs_v3", "standardHBv3Family"),
        ("Standard_NC24ads_A100_v4", "StandardNCADSA100v4Family"),
        ("Standard_ND96isr_H100_v5", "standardNDSH100v5Family"),
    ],
)
def test_a_sizes_family_is_azures(size, family):
    assert family_of(size).lower() == family.lower()


@given(st.text() | st.from_regex(r"Standard_[A-Z]{1,2}[0-9]{1,3}[a-z]{0,3}(_v[0-9])?", fullmatch=True))
def test_any_name_has_a_family_or_an_unknown_one(size):
    assert family_of(size) == "unknown" or family_of(size).endswith("Family")


@pytest.mark.parametrize(
    ("scheduler", "own", "without_effect"),
    [
        (
            "gridengine",
            {
                "gridengine": {"relevant_complexes": ["slots"]},
                "default_resources": [{"select": {}, "name": "ram", "value": "node.resources.memgb", "subtract": "2g"}],
            },
            [],
        ),
        ("pbs", {"pbspro": {"ignore_queues": []}, "disable_default_resources": True, "valid_hostnames": ".+"}, []),
        (
            "slurm",
            {"config_dir": "/sched/x", "azslurmd": {"sleep_time": 5}, "cost": {}, "accounting": {}},
            ["config_dir", "azslurmd", "cost", "accounting"],
        ),
        (
            "slurm",
            {"default_resources": [{"name": name, "value": 1} for name in ("slurm_gpus", "slots")]},
            ["the default resource slots"],
        ),
        ("pbs", {"muster": {"scheduler": "pbs"}, "gridengine": {"pes": {}}}, ["gridengine"]),
    ],
)
def test_the_file_of_each_of_microsofts_autoscalers_is_known_and_its_idle_keys_are_named(
    tmp_path, scheduler, own, without_effect
):
    path = tmp_path / "autoscale.json"
    path.write_text(json.dumps({**LOGIN, "logging": {"config_file": "/x"}, "lock_file": "/x/lock", **own}))
    settings = Settings.load(path)
    named = [each.removeprefix(f"{path} has ").partition(", which has no effect: ")[0] for each in settings.warnings]
    assert (settings.scheduler, named) == (scheduler, ["logging", *without_effect])
