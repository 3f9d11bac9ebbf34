"""Jobs that were submitted before their users had accounts.

From 23.02 on, EnforcePartLimits checks a job's account once associations are enforced. A job that has none then never
starts and cannot be changed, not even to give it one. So that default waits until those jobs have gone.
"""

from __future__ import annotations

from dataclasses import replace

from ..._core.errors import MusterError, some_of
from ..._drivers.slurm.client import Slurm
from ..._drivers.slurm.conffile import SlurmConf
from . import budgets, defaults
from .request import Edit
from .settings import Settings

_KEY = "EnforcePartLimits"


def sparing_accountless_jobs(edit: Edit, slurm: Slurm | None, before: SlurmConf, abilities: defaults.Abilities) -> Edit:
    """`slurm` is None while the controller cannot say which jobs there are."""
    record = replace(edit.record, has_accountless_jobs=False)
    own = Settings(record.conf)
    after = own.over(defaults.slurm_conf(record, abilities))
    if abilities.release < (23, 2) or _needs_accounts(before) or not _needs_accounts(after):
        return replace(edit, record=record)
    if not slurm:
        return replace(edit, record=replace(record, has_accountless_jobs=True))
    jobs = sorted((job for job in slurm.jobs() if not job.account), key=lambda job: job.id)
    if _KEY in own and (waiting := some_of(job.label for job in jobs if not job.nodes)):
        raise MusterError(
            f"Refused: job {waiting} has no account, and would never start with {_KEY} once associations are "
            f"enforced. The configuration is unchanged. Drop {_KEY} from slurm_conf until that job has started."
        )
    if _KEY in own or not jobs:
        return replace(edit, record=record)
    if edit.record.has_accountless_jobs:
        return edit
    warning = (
        f"{_KEY} is off, since it would strand each job that has no account: {some_of(job.label for job in jobs)}. "
        "The first run after those have ended switches it on."
    )
    return replace(edit, record=replace(record, has_accountless_jobs=True), warnings=[*edit.warnings, warning])


def _needs_accounts(conf: SlurmConf | Settings) -> bool:
    checks_partitions = conf.get(_KEY).upper() not in ("", "NO", "FALSE", "0", "DOWN")
    return checks_partitions and "associations" in budgets.enforced(conf.get("AccountingStorageEnforce"))
