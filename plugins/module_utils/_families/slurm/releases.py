"""The settings that Slurm's releases have added or renamed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ..._drivers.slurm.conffile import SlurmConf
from .settings import Settings

NAMESPACE_KEYS = ("NamespaceType", "JobContainerType")
_NAMESPACE_RELEASE = (25, 11)
# The newest release that is known to read JobContainerType and topology/none.
_READS_OLD_NAMES = (26, 5)
# Of slurm.conf, its nodes and partitions, and cgroup.conf. An older slurmd or srun exits on any of them.
_NEW_KEYS = {
    (25, 5): "CertgenParameters CertgenType EnableExtraControllers EpilogTimeout PrologTimeout Topology",
    (25, 11): "CgroupSlice CliFilterParameters GresConf HttpParserType JobCompPassScript MetricsType NamespaceType "
    "Parameters UrlParserType",
    (26, 5): "CgroupJobIdPaths Exclusive HealthCheckTimeout LicenseParameters MetricsAuthUsers MetricsParameters "
    "PowerAction SlurmctldHttpAuthParameters SlurmdHttpAuthParameters",
}


def in_old_names(settings: Settings, release: tuple[int, int]) -> Settings:
    """The same settings, as older releases read them too. A node may be on one for days after an upgrade."""
    if release > _READS_OLD_NAMES:
        return settings
    if settings.get("TopologyPlugin") == "topology/flat":
        settings = Settings.of(TopologyPlugin="topology/none").over(settings)
    given = settings.get("NamespaceType") or settings.get("JobContainerType")
    plugins = _plugin_names(given)
    if given and (release < _NAMESPACE_RELEASE or plugins in ("", "tmpfs")):
        old = given if "namespace/" not in given else f"job_container/{plugins or 'none'}"
        settings = Settings.of(JobContainerType=old).over(settings.without("NamespaceType"))
    return settings


def namespace_plugins(conf: SlurmConf) -> str:
    """Such as tmpfs, under either name of the setting. Where both are given, the newer counts."""
    return _plugin_names(conf.get("NamespaceType") or conf.get("JobContainerType"))


def new_keys(slurm_conf: SlurmConf, cgroup_conf: SlurmConf) -> Iterator[tuple[str, tuple[int, int]]]:
    """Each key in use that the oldest supported releases lack, with the release that brought it."""
    lines: list[Mapping[str, object]] = [slurm_conf.settings, cgroup_conf.settings, *slurm_conf.partitions.values()]
    used = {key for line in (*lines, *slurm_conf.nodes.values()) for key in line}
    return ((key, release) for release, keys in _NEW_KEYS.items() for key in keys.split() if key.lower() in used)


def _plugin_names(value: str) -> str:
    return "" if "none" in value.lower() else ",".join(each.rpartition("/")[2] for each in value.split(","))
