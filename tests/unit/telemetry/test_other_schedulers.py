import json

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.client import GridEngine
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.client import Pbs
from ansible_collections.muster.hpc.plugins.module_utils._drivers.pbs.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.metrics import cluster_metrics
from ansible_collections.muster.hpc.plugins.module_utils._families.telemetry.sources import GridEngineSource, PbsSource
from stand_ins.machine import ScriptedRunner, fake_prefix
from stand_ins.openpbs.commands import PROGRAMS
from stand_ins.openpbs.server import Server


def state_and_idle_cpus(source):
    snapshot = source.read()
    (cpus,) = (each for each in cluster_metrics(snapshot, 0) if each.name == "muster_cpus")
    return snapshot.nodes[0].state, next(each.value for each in cpus.samples if each.labels == {"state": "idle"})


@pytest.mark.parametrize(
    ("state", "queue", "expected"),
    [
        ("free", "started = True", ("idle", 4)),
        ("free", "started = False", ("blocked", 0)),
        ("free", "enabled = False", ("blocked", 0)),
        ("resv-exclusive", "started = True", ("reserved", 0)),
        ("provisioning", "started = True", ("blocked", 0)),
        ("busy", "started = True", ("blocked", 0)),
    ],
)
def test_a_pbs_vnode_is_idle_only_if_a_job_can_get_it(tmp_path, state, queue, expected):
    server = Server("head", lambda name: name)
    assert PROGRAMS["qmgr"](server, [], f"set queue workq {queue}")[0] == 0
    nodes = {"nodes": {"n1": {"Mom": "n1", "state": state, "resources_available": {"ncpus": 4}}}}
    runner = ScriptedRunner(
        pbsnodes=lambda arguments, environment: json.dumps(nodes),
        qstat=lambda arguments, environment: Reply(*PROGRAMS["qstat"](server, arguments, "")),
        qmgr=lambda arguments, environment: Reply(*PROGRAMS["qmgr"](server, arguments, environment["stdin"])),
    )
    fake_prefix(tmp_path, PROGRAMS)
    assert state_and_idle_cpus(PbsSource(Pbs(runner, Installation(tmp_path, tmp_path)))) == expected


@pytest.mark.parametrize(
    ("state", "reserved", "expected"),
    [
        ("", 0, ("idle", 4)),
        ("", 3, ("idle", 1)),
        ("", 4, ("reserved", 0)),
        *((letter, 0, ("blocked", 0)) for letter in "aACS"),
    ],
)
def test_grid_engines_slots_are_idle_only_if_a_job_can_get_them(tmp_path, state, reserved, expected):
    shown = {"-sel": "n1\n", "-se": "hostname n1\nload_values load_avg=0.1\n"}
    listing = (
        f"<job_info><queue_info><Queue-List><name>all.q@n1</name><state>{state}</state><slots_total>4</slots_total>"
        f"<slots_resv>{reserved}</slots_resv></Queue-List></queue_info></job_info>"
    )
    runner = ScriptedRunner(
        qconf=lambda arguments, environment: shown.get(arguments[0], ""),
        qstat=lambda arguments, environment: listing,
    )
    (tmp_path / "bin/lx").mkdir(parents=True)
    for name in ("qconf", "qstat"):
        (tmp_path / "bin/lx" / name).touch(mode=0o755)
    assert state_and_idle_cpus(GridEngineSource(GridEngine(runner, str(tmp_path)), "head")) == expected
