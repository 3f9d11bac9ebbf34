"""Which host groups a VM gets, in a cell that is laid out as azge's installer leaves it."""

from dataclasses import replace
from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._drivers.gridengine.client import GridEngine
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.admission import Admission
from ansible_collections.muster.hpc.plugins.module_utils._engine.joining.removals import Removals
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.gridengine import GridEngineBatch
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.model import FABRIC, Offer, Size
from ansible_collections.muster.hpc.plugins.module_utils._families.autoscale.settings import Settings
from stand_ins.gridengine import RECORDED, MasterWithSettings, attributes_in
from stand_ins.machine import ScriptedRunner, fake_prefix

DEFAULTS = [
    {"select": {}, "hostgroups": ["@allhosts"]},
    {"select": {"node.colocated": True}, "hostgroups": ["@cyclempi"]},
    {"select": {"node.colocated": False}, "hostgroups": ["@cyclehtc"]},
]


def offer(array=None, bucket=None, group=""):
    values = {"node.vcpu_count": 4, "node.pcpu_count": 4, "node.memory": Size.of(8, "g"), "node.colocated": bool(group)}
    return Offer("execute", "F4", {**values, FABRIC: group}, placement_group=group)


@pytest.fixture(name="batch")
def cell_with_a_queued_mpi_job(tmp_path):
    master = MasterWithSettings()
    master.groups |= {"@cyclehtc": [], "@cyclempi": []}
    master.settings["all.q"] |= {"hostlist": "@cyclehtc @cyclempi", "pe_list": "NONE,[@cyclempi=mpi]"}
    mpi = {"pe_name": "mpi", "slots": "99", "allocation_rule": "$fill_up"}
    master.environments["mpi"] = {**attributes_in(RECORDED / "new_pe.txt"), **mpi}
    master.jobs[1] = (None, '<state>qw</state><requested_pe name="mpi">8</requested_pe><slots>8</slots>')
    fake_prefix(tmp_path / "bin", master.programs)
    engine = GridEngine(ScriptedRunner(**master.programs), str(tmp_path))
    engine.not_yet_due = set
    settings = Settings.of({"gridengine": {"default_hostgroups": DEFAULTS}}, "the test")
    return GridEngineBatch(engine, settings, Removals(tmp_path / "removed.json"), Admission(check_dns=False))


def test_default_hostgroups_do_not_keep_a_parallel_job_from_its_vms(batch):
    (request,) = batch.read().requests
    offers = batch.offers(SimpleNamespace(offer=offer), SimpleNamespace(configuration={}), None)
    fitting = [each for each in offers if all(want.holds(each.values) for want in request.shape.chunks[0].wants)]
    assert [(each.hostgroups, each.placement_group) for each in fitting] == [(("@cyclempi",), "cyclempi")]


def test_only_a_vm_with_no_group_gets_the_last_default_that_selects_it(batch):
    def groups(of, **configuration):
        return batch.completed(of, SimpleNamespace(configuration=configuration)).hostgroups

    batch.read()
    assert (groups(offer()), groups(offer(group="pg0"))) == (("@cyclehtc",), ("@cyclempi",))
    assert groups(offer(), gridengine_hostgroups="@own") == ("@own",)
    assert groups(replace(offer(), hostgroups=("@cyclempi",))) == ("@cyclempi",)
