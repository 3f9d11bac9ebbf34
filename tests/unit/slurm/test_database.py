"""slurmdbd's step, as far as it goes without a database."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import database
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.head import Head
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm.render import HEADER
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix


@pytest.fixture(name="head")
def database_host(tmp_path):
    head = Head(Installation(ScriptedRunner(), fake_prefix(tmp_path, [])), InstantClock(), tmp_path / "lock")
    conf = "DbdHost=h\nStorageHost=localhost\nStorageLoc=slurm_acct_db\nPurgeJobAfter=1days\nStoragePass=secret\n"
    (tmp_path / "etc/slurmdbd.conf").write_text(HEADER + conf)
    (tmp_path / "etc" / database.PASSWORD_FILE).write_text("secret\n")
    return head


@pytest.mark.parametrize("given", [{"storageloc": "other"}, {"StorageHost": "db"}, {"StoragePort": 3307}], ids=str)
def test_another_database_is_refused_before_any_command(head, given):
    with pytest.raises(MusterError, match=f"(?i)Refused: {next(iter(given))} would change from"):
        database.Database(head, "slurm", 1).converge(given, None, dry_run=False)
    assert head.installation.runner.commands == []


def test_two_runs_take_turns(head):
    with head.locked(), ThreadPoolExecutor() as pool, pytest.raises(MusterError, match="Another run has held the lock"):
        pool.submit(database.Database(head, "slurm", 1).converge, {}, None, False).result()


def test_settings_that_would_go_are_counted(head):
    assert database.removed_settings(head.installation.conf_dir, {}).going == ["purgejobafter of slurmdbd"]
    assert database.removed_settings(head.installation.conf_dir, {"PURGEJOBAFTER": "2days"}).going == []
