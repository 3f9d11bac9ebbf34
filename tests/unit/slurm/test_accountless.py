"""Jobs that have no account, when accounts begin to be enforced."""

from types import SimpleNamespace

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.conffile import SlurmConf
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.replies import Job
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import defaults
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.accountless import sparing_accountless_jobs
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.record import Needs, Record
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.request import Edit

QUEUED, RUNNING, PLACED = Job(7, "7"), Job(8, "8", nodes=("c01",)), Job(9, "9", account="lab")


def outcome(jobs, before="EnforcePartLimits=ANY", release=(24, 11), **fields):
    record = Record(**{"database_address": "head", "needs": Needs(["associations", "limits"]), **fields})
    slurm, abilities = None if jobs is None else SimpleNamespace(jobs=lambda: jobs), defaults.Abilities(release)
    edit = sparing_accountless_jobs(Edit(record), slurm, SlurmConf.parse(before), abilities)
    return defaults.slurm_conf(edit.record, abilities).get("EnforcePartLimits"), edit.warnings


def test_partition_limits_wait_for_jobs_that_have_no_account():
    setting, (warning,) = outcome([QUEUED, RUNNING, PLACED])
    assert setting == ""
    assert "would strand each job that has no account: 7, 8" in warning


def test_later_runs_and_doctor_find_no_fault_in_that():
    assert outcome([QUEUED], "AccountingStorageEnforce=limits", has_accountless_jobs=True) == ("", [])


def test_they_come_back_once_those_jobs_have_ended():
    assert outcome([PLACED], "AccountingStorageEnforce=limits", has_accountless_jobs=True) == ("ANY", [])


def test_they_wait_while_the_controller_cannot_say():
    assert outcome(None)[0] == ""


def test_they_stay_where_no_job_needs_an_account():
    assert outcome([QUEUED], needs=Needs()) == outcome([QUEUED], release=(22, 5)) == ("ANY", [])


def test_the_admins_own_setting_is_refused_for_a_queued_job_alone():
    own = {"EnforcePartLimits": ["ALL"]}
    with pytest.raises(MusterError, match="job 7 has no account"):
        outcome([QUEUED, RUNNING], conf=own)
    assert outcome([RUNNING], conf=own)[1] == []
