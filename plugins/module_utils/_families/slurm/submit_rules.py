"""The lines that Muster adds to job_submit.lua."""

from __future__ import annotations

from ..software.spec import MODULES_SCRIPT
from .defaults import Abilities
from .record import Record
from .settings import Settings

# Keeps those who have left cluster_users from submitting with a token, an open shell or a running job.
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
"""
# bash reads BASH_ENV before any script. sbatch gives --wrap to /bin/sh, which on Debian can be given no function.
# Slurm reads a job's environment without testing whether it has one, where it sets a variable.
_MODULES = f"""\
local earlier_submit, wrapped = slurm_job_submit, "\\n# This script was created by sbatch %-%-wrap%.\\n"
function slurm_job_submit(job, partitions, uid)
    local script = job.script
    if script and (job.environment.SLURM_SUBMIT_DIR or job.environment.PATH) and not job.environment.BASH_ENV then
        job.environment.BASH_ENV = "{MODULES_SCRIPT}"
    end
    local is_wrapped = script and script:find("^#!/bin/sh" .. wrapped)
    if is_wrapped and (script:find("[%s;&(]module%s") or script:find("[%s;&(]ml%s")) then
        job.script = "#!/bin/bash" .. script:sub(10)
    end
    if earlier_submit then return earlier_submit(job, partitions, uid) end
    return slurm.SUCCESS
end
"""
_END = """\
slurm_job_modify = slurm_job_modify or function() return slurm.SUCCESS end
return slurm.SUCCESS
"""


def job_submit_lua(record: Record, abilities: Abilities) -> str:
    sites = record.job_submit_lua
    # A script that the site puts in place by itself is not replaced.
    is_the_sites_file = not sites and "lua" in Settings(record.conf).get("JobSubmitPlugins")
    if not ((record.barred or record.has_modules) and abilities.lua) or is_the_sites_file:
        return sites
    # In a function, since it may end with a return. Its lines keep their numbers.
    wrapped = f"(function(...) {'--' if sites.startswith('#') else ''}{sites}\nend)();\n" if sites else ""
    barring = _BARRING.format(uids=", ".join(f"[{uid}] = true" for uid in record.barred)) if record.barred else ""
    return wrapped + (_MODULES if record.has_modules else "") + barring + _END
