"""Keeps those who have left cluster_users from submitting with a token, an open shell or a running job."""

from __future__ import annotations

from .defaults import Abilities
from .record import Record
from .settings import Settings

_BARRING = """\
local barred, sites_submit = {{{uids}}}, slurm_job_submit
function slurm_job_submit(job, partitions, uid)
    if barred[uid] or barred[job.user_id] then
        slurm.log_user("This user has left the cluster")
        return slurm.ESLURM_ACCESS_DENIED
    end
    if sites_submit then return sites_submit(job, partitions, uid) end
    return slurm.SUCCESS
end
slurm_job_modify = slurm_job_modify or function() return slurm.SUCCESS end
return slurm.SUCCESS
"""


def job_submit_lua(record: Record, abilities: Abilities) -> str:
    sites = record.job_submit_lua
    # A script that the site puts in place by itself is not replaced.
    is_the_sites_file = not sites and "lua" in Settings(record.conf).get("JobSubmitPlugins")
    if not (record.barred and abilities.lua) or is_the_sites_file:
        return sites
    # In a function, since it may end with a return. Its lines keep their numbers.
    wrapped = f"(function(...) {'--' if sites.startswith('#') else ''}{sites}\nend)();\n" if sites else ""
    return wrapped + _BARRING.format(uids=", ".join(f"[{uid}] = true" for uid in record.barred))
