import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.rehearsal import rehearse
from stand_ins.rehearsal import Shadow


@pytest.fixture(name="shadow")
def stand_in_for_the_rehearsal(monkeypatch):
    monkeypatch.setattr(rehearse, "rehearse", Shadow())
    return rehearse.rehearse
