"""The plugins that the new packages lack. It covers those that a shadow runs without, so that no daemon misses them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from ...._core.records import dataclass
from .. import plugin_names
from ..host import SlurmHost
from ..shadow.files import Files, plugin_folders
from ..shadow.view import Binaries, in_real_folder

_EVERYWHERE = ("AuthType", "CredType", "TLSType")
_DAEMONS = (
    *("CertmgrType", "NodeFeaturesPlugins", "PrEpPlugins", "SwitchType", "JobAcctGatherType"),
    *(f"AcctGather{kind}Type" for kind in ("Energy", "Filesystem", "Interconnect", "Profile")),
)
_CONTROLLERS = (*_DAEMONS, "BurstBufferType", "JobCompType", "JobSubmitPlugins", "PrioritySiteFactorPlugin")
_SUBMITTERS = ("MpiDefault", "CliFilterPlugins")
_NODES = (*_DAEMONS, *_SUBMITTERS, "ProctrackType", "TaskPlugin", "JobContainerType", "NamespaceType")
_LOADED_BY = {"primary": _CONTROLLERS, "backup": _CONTROLLERS, "login": _SUBMITTERS, "compute": _NODES}
# Of the files besides slurm.conf, which only slurmd reads.
_ELSEWHERE = {"CgroupPlugin": "cgroup.conf", "AutoDetect": "gres.conf"}


@dataclass(frozen=True)
class Plugins:
    files: Files
    installed_folder: Path | None
    binaries: Binaries
    # Slurm loads only a plugin that was built for its very version.
    keeps_version: bool

    @cached_property
    def before(self) -> dict[str, list[Path]]:
        """The files of each plugin. There are two where a site has put the next build into a folder of PluginDir."""
        folders = plugin_folders(self.files.conf) or filter(None, [self.installed_folder])
        found: dict[str, list[Path]] = {}
        for folder in dict.fromkeys(each.resolve() for each in folders):
            for path in folder.glob("*.so"):
                found.setdefault(path.stem, []).append(path)
        return found

    @cached_property
    def after(self) -> set[str]:
        added = [path for path in self.binaries.added if path.suffix == ".so"]
        folders = {each.resolve() for each in plugin_folders(self.files.conf)}
        folders = folders or {path.parent for path in added if path.stem == "auth_munge"}
        staying = (
            name
            for name, paths in self.before.items()
            if (self.keeps_version or len(paths) > 1) and any(map(self.binaries.has, paths))
        )
        return {*staying, *(path.stem for path in added if path.parent in folders)}

    def lost(self, member: SlurmHost, to: str) -> dict[str, str]:
        """A refusal, by the setting that names a plugin which this host has today and would not have."""
        refusals = {}
        for key, value in self._in_use(member):
            for plugin, names in plugin_names.named(key, value).items():
                had = [path for name in names for path in self.before.get(name, [])]
                if had and self.after.isdisjoint(names):
                    refusals[key] = self._refusal(key, plugin, had[0], to)
        return refusals

    def lost_mpi_types(self) -> list[str]:
        """Which of these a job asks for, with srun --mpi, is written only in its script."""
        had, has = (plugin_names.choices("MpiDefault", each) for each in (self.before, self.after))
        return [name for name in had if name not in (*has, "none")]

    def _in_use(self, member: SlurmHost) -> Iterator[tuple[str, str]]:
        for key in dict.fromkeys([*_EVERYWHERE, *(key for part in member.parts for key in _LOADED_BY.get(part, ()))]):
            yield key, self.files.conf.get(key)
        if member.has("compute"):
            for key, name in _ELSEWHERE.items():
                for value in re.findall(rf"(?i)\b{key}\s*=\s*([\w/,]+)", "\n".join(self.files.lines(name))):
                    yield key, value.lower()

    def _refusal(self, key: str, plugin: str, had: Path, to: str) -> str:
        variable = f"slurm_{_ELSEWHERE[key].replace('.', '_')}" if key in _ELSEWHERE else "slurm_conf"
        # The setting is changed before the upgrade, so the old Slurm must have the plugin too.
        both = plugin_names.choices(key, self.after.intersection(self.before))
        choices = ", ".join(dict.fromkeys([*both, "none"] if key == "MpiDefault" else both))
        instead = f"Take it out of {key}" if key.endswith("Plugins") else f"Set {key} to one of {choices}"
        if in_real_folder(had) in self.binaries.gone:
            return (
                f"{key} names {plugin}, which the packages of Slurm {to} lack. {instead} in {variable} and run "
                "site.yml, or offer packages that are built with it."
            )
        return (
            f"{key} names {plugin}, and {had} is not built for Slurm {to}. {instead} in {variable} and run site.yml, "
            f"or add a folder with a build for {to} to PluginDir."
        )
