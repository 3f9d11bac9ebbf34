"""Which plugin's file a setting names."""

from __future__ import annotations

from collections.abc import Iterable

# Slurm 25.11 renamed these plugins, and reads either setting with either prefix.
_CONTAINERS = ("job_container", "namespace")
# How the names of each setting's files start.
_KINDS = {
    "AuthType": ("auth",),
    "BurstBufferType": ("burst_buffer",),
    "CertmgrType": ("certmgr",),
    "CgroupPlugin": ("cgroup",),
    "CliFilterPlugins": ("cli_filter",),
    "CredType": ("cred",),
    "JobAcctGatherType": ("jobacct_gather",),
    "JobCompType": ("jobcomp",),
    "JobContainerType": _CONTAINERS,
    "JobSubmitPlugins": ("job_submit",),
    "MpiDefault": ("mpi",),
    "NamespaceType": _CONTAINERS,
    "NodeFeaturesPlugins": ("node_features",),
    "PrEpPlugins": ("prep",),
    "PrioritySiteFactorPlugin": ("site_factor",),
    "ProctrackType": ("proctrack",),
    "SwitchType": ("switch",),
    "TaskPlugin": ("task",),
    "TLSType": ("tls",),
    "AutoDetect": ("gpu",),
    **{
        f"AcctGather{kind}Type": (f"acct_gather_{kind.lower()}",)
        for kind in ("Energy", "Filesystem", "Interconnect", "Profile")
    },
}
_NO_PLUGIN = ("none", "autodetect", "disabled", "off")


def named(key: str, value: str) -> dict[str, list[str]]:
    """Each plugin in the setting's value, with the names that its file may have, such as task_cgroup."""
    short = {plugin: plugin.rpartition("/")[2] for plugin in value.split(",") if plugin}
    return {
        plugin: [f"{kind}_{name}" for kind in _KINDS[key]] for plugin, name in short.items() if name not in _NO_PLUGIN
    }


def choices(key: str, installed: Iterable[str]) -> list[str]:
    """What the setting can name, of those files."""
    found = {name[len(kind) + 1 :] for name in installed for kind in _KINDS[key] if name.startswith(f"{kind}_")}
    return sorted(found) or ["none"]
