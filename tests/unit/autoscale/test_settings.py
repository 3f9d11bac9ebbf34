import io
import json
from contextlib import suppress

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._cli.main import main
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.constraints import compiled, from_text
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.model import Size
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.resources import Rule, with_resources
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from hypothesis import given
from hypothesis import strategies as st

VM = {"vcpu_count": 4, "pcpu_count": 2, "gpu_count": 0, "nodearray": "htc", "memory": Size.of(8, "g"), "spot": False}
VALUES = with_resources({f"node.{key}": value for key, value in VM.items()}, None, [], built_in=True)
WORDS = st.sampled_from(
    [
        "and",
        "or",
        "xor",
        "not",
        "never",
        "ncpus",
        "node.spot",
        "node.memory",
        "memory::4g",
        "size::x",
        "name",
        "value",
        "select",
        "add",
        "divide",
        "default_resources",
        "gridengine",
        "hostgroups",
        "constraints",
        "default_hostgroups",
        "idle_timeout",
        "pbspro",
        "ignore_hostnames_re",
        "(",
        "nodearrays",
        "pes",
        "valid_hostnames",
        "capacity-failure-backoff",
    ]
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-2, 9) | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@pytest.mark.parametrize(
    ("text", "holds"),
    [
        ('{"ncpus": 3}', True),
        ('{"ncpus": 5}', False),
        ('{"node.vcpu_count": 3}', False),
        ('{"memgb": 8, "memmb": "memory::8g"}', True),
        ('{"memb": "memory::8589934593"}', False),
        ('{"or": [{"never": "x"}, {"node.nodearray": "h*"}]}', True),
        ('{"xor": [{"ncpus": 1}, {"node.spot": false}]}', False),
        ('{"not": {"in-a-placement-group": false}}', False),
        ("node.vcpu_count=2,4", True),
        ("nodearray=hpc", False),
    ],
)
def test_constraints(text, holds):
    assert from_text(text)(VALUES) is holds


@given(JSON)
def test_any_json_is_a_constraint_and_settings_or_gets_a_message(given_):
    with suppress(MusterError):
        assert compiled(given_, "it")(VALUES) in (True, False)
    with suppress(MusterError):
        settings = Settings.of(given_ if isinstance(given_, dict) else {"default_resources": [given_]}, "it")
        assert "ncpus" in with_resources(VALUES, None, settings.rules, built_in=True)


@given(st.integers(0, 10**6), st.sampled_from("kmgtKMGT"))
def test_small_letters_count_by_1024_and_capitals_by_1000(number, unit):
    assert Size.parse(f"{number}{unit}") == float(
        number * (1024 if unit.islower() else 1000) ** ("kmgt".index(unit.lower()) + 1)
    )


def test_the_first_rule_that_selects_a_vm_gives_each_resource():
    rules = [
        {"select": {"node.nodearray": "hpc"}, "name": "slots", "value": 1},
        {"name": "slots", "value": "node.vcpu_count", "subtract": 1},
        {"name": "slots", "value": 99},
        {"name": "mem", "value": "node.resources.memgb", "subtract": "2g"},
        {"name": "shares", "value": "node.memory", "divide_floor": "memory::3g"},
        {"name": "ncpus", "value": "node.pcpu_count"},
    ]
    found = with_resources(VALUES, {"disk": "size::1k"}, [Rule.of(each, "it") for each in rules], built_in=True)
    assert [found[name] for name in ("slots", "mem", "shares", "ncpus", "disk")] == [3, 6 << 30, 2, 2, 1024]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"default_resources": [{"name": "x", "value": "`__import__(1)`"}]}', "which is code"),
        ('{"default_resources": [{"name": "x", "value": "node.vcpu_cont"}]}', "Did you mean vcpu_count"),
        ('{"idle_timeout": "soon"}', "idle_timeout is to be"),
        ('{"idle_timeout": 3,}', "trailing commas"),
        ('{"include": ["a.json"]}', "or itself"),
        ("[" * 100_000, "nested too deep"),
    ],
    ids=lambda each: each[:20],
)
def test_bad_settings_name_their_fault(tmp_path, content, words):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(MusterError, match=words):
        Settings.load(tmp_path / "a.json")


def test_includes_merge_and_what_is_not_honoured_is_named(tmp_path):
    base = {
        "include": ["b.json"],
        "nodehistorydb": "x",
        "pbspro": {"ignore_queues": ["a"], "odd": 1},
        "idle_timeout": 1,
    }
    (tmp_path / "a.json").write_bytes(b"\xef\xbb\xbf" + json.dumps(base, indent=1).replace("\n", "\r\n").encode())
    (tmp_path / "b.json").write_text('{"pbspro": {"ignore_queues": ["b"]}, "idle_timeout": {"hpc": 9}}')
    settings = Settings.load(tmp_path / "a.json")
    assert (settings.scheduler, settings.get("pbspro", "ignore_queues")) == ("pbs", ["a", "b"])
    assert [settings.timeout("idle_timeout", name) for name in ("hpc", "htc")] == [9, 300]
    assert all(
        word in warning for word, warning in zip(("nodehistorydb", "pbspro.odd", "unverified"), settings.warnings)
    )


def test_initconfig_prints_what_config_reads():
    out, flags = io.StringIO(), "--cluster-name c --username u --url https://x --disable-pgs-for-pe smp"
    assert main(["scale", "initconfig", *flags.split(), "--hostgroup-constraint", '@a={"ncpus": 5}'], out, out) == 0
    settings = Settings.of(json.loads(out.getvalue()), "it")
    assert (settings.scheduler, settings.warnings, settings.hostgroup_constraints["@a"](VALUES)) == (
        "gridengine",
        (),
        False,
    )
