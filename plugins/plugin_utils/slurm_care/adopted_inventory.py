"""An adopted cluster as inventory files, and the proof that they stand for it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml

from ...module_utils._core.errors import MusterError
from ...module_utils._core.hostlist import fold
from ...module_utils._families.slurm.care.adoption import Adopted, differences
from ...module_utils._families.slurm.changes import Configuration
from ...module_utils._families.slurm.defaults import Abilities
from ...module_utils._families.slurm.record import Record
from ...module_utils._families.slurm.render import render
from ...module_utils._families.slurm.request import merge
from ..slurm_inventory import SlurmInventory
from ..slurm_options import config_options
from ..variables import PlainVariables


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        tag = "!unsafe" if re.search(r"\{[{%#]", text) else "tag:yaml.org,2002:str"
        return self.represent_scalar(tag, str(text), "|" if "\n" in text else None)


_Dumper.add_multi_representer(str, _Dumper.represent_text)
_Dumper.add_representer(str, _Dumper.represent_text)


def verified_options(adopted: Adopted, included: Mapping[str, str]) -> dict[str, Any]:
    """slurm_config's options for this inventory, once they are shown to give the configuration back."""
    shared = {host: values for group, values in adopted.group_variables.items() for host in adopted.groups[group]}

    def variables_of(name: str) -> PlainVariables:
        return PlainVariables(name, {**adopted.variables, **shared.get(name, {}), **adopted.host_variables[name]})

    cluster = SlurmInventory(adopted.groups, variables_of).describe(adopted.host_variables)
    options = config_options(cluster, {name: {"hostname": adopted.hostnames.get(name)} for name in cluster["hosts"]})
    files = render(merge(Record(), options, pmix=False, resolves=bool).record, Abilities((99, 99)))
    if lost := differences(Configuration.of(adopted.files, included.get), Configuration.of(files, included.get)):
        raise MusterError(
            f"The inventory would not reproduce {', '.join(lost)}, so nothing is written. An included file that stays "
            "is read after the nodes and before the partitions: make it set nothing that another line depends on."
        )
    return options


def inventory_files(adopted: Adopted, connections: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    known = [connections.get(name, {}) for name in adopted.host_variables]
    everywhere = {key: value for key, value in known[0].items() if all(each.get(key) == value for each in known)}
    hosts = {
        name: {**{key: value for key, value in each.items() if key not in everywhere}, **adopted.host_variables[name]}
        for name, each in zip(adopted.host_variables, known)
    }
    groups = {
        group: {"hosts": dict.fromkeys(names if group == "slurm_controller" else ranges(names))}
        for group, names in adopted.groups.items()
    }
    contents = {
        "hosts.yml": {"all": {"children": groups, "hosts": {name: own for name, own in hosts.items() if own}}},
        "group_vars/all.yml": {**everywhere, **adopted.variables},
        **{f"group_vars/{group}.yml": values for group, values in adopted.group_variables.items()},
    }
    files = {
        name: yaml.dump(each, Dumper=_Dumper, sort_keys=False, explicit_start=True, width=120)
        for name, each in contents.items()
    }
    return {
        **files,
        "NOTES.md": "".join(f"{line}\n" for line in ["# Left to you\n", *(f"- {n}" for n in adopted.notes)]),
    }


def ranges(names: Iterable[str]) -> list[str]:
    """In Ansible's notation, such as node[01:64]."""
    found = []
    for prefix, spans in re.findall(r"([^,\[\]]+)(?:\[(.*?)\])?", fold(names)):
        for low, dash, high in (span.partition("-") for span in spans.split(",")):
            if not dash or (low.startswith("0") and len(low) > 1 and len(low) != len(high)):
                found += (
                    [f"{prefix}{n:0{len(low)}}" for n in range(int(low), int(high) + 1)] if dash else [prefix + low]
                )
            else:
                found.append(f"{prefix}[{low}:{high}]")
    return found
