"""An adopted cluster as inventory files, and the proof that they stand for it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from ...._core.errors import MusterError
from ...._core.hostlist import fold
from ...._engine.inventory import HostVariables, Inventory
from ...._engine.machine import Attachment
from ..changes import Configuration
from ..defaults import Abilities
from ..describe import SlurmInventory
from ..record import Record
from ..render import render
from ..request import merge
from ..spec import HeadSettings
from .adoption import Adopted, differences


def verified_options(adopted: Adopted, included: Mapping[str, str]) -> dict[str, Any]:
    """slurm_config's options for this inventory, once they are shown to give the configuration back."""
    options = _config_options(adopted)
    files = render(merge(Record(), options, pmix=False, resolves=bool).record, Abilities((99, 99)))
    if lost := differences(Configuration.of(adopted.files, included.get), Configuration.of(files, included.get)):
        raise MusterError(
            f"The inventory would not reproduce {', '.join(lost)}, so nothing is written. An included file that stays "
            "is read after the nodes and before the partitions: make it set nothing that another line depends on."
        )
    return options


def _config_options(adopted: Adopted) -> dict[str, Any]:
    shared = {host: values for group, values in adopted.group_variables.items() for host in adopted.groups[group]}

    def variables_of(name: str) -> HostVariables:
        return HostVariables(name, {**adopted.variables, **shared.get(name, {}), **adopted.host_variables[name]})

    inventory = Inventory(adopted.groups, variables_of, adopted.host_variables, attach=lambda value: Attachment(""))
    spec = SlurmInventory(inventory).describe()
    config = next(note.config for note in spec.notes if isinstance(note, HeadSettings))
    controllers = [{**each, "hostname": adopted.hostnames[each["name"]]} for each in config["controllers"]]
    # An adopted cluster detects no hardware, so each node is what its variables say.
    nodes = {host.own.node_name: {**host.node, "exclusive": True} for host in spec.hosts.values() if host.node}
    return {**config, "controllers": controllers, "nodes": nodes, "pmix": False, "nodes_were_probed": True}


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
    notes = "".join(f"- {note}\n" for note in adopted.notes)
    return {**{name: _as_yaml(each) for name, each in contents.items()}, "NOTES.md": f"# Left to you\n\n{notes}"}


def _as_yaml(content: object) -> str:
    """Text that looks like a template is marked, so that Ansible leaves it as it is."""
    import yaml

    class Dumper(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

        def represent_text(self, text: str) -> yaml.Node:
            tag = "!unsafe" if re.search(r"\{[{%#]", text) else "tag:yaml.org,2002:str"
            return self.represent_scalar(tag, text, "|" if "\n" in text else None)

    Dumper.add_representer(str, Dumper.represent_text)
    return yaml.dump(content, Dumper=Dumper, sort_keys=False, explicit_start=True, width=120)


def ranges(names: Iterable[str]) -> list[str]:
    """In Ansible's notation, such as node[01:64]."""
    found = []
    for prefix, spans in re.findall(r"([^,\[\]]+)(?:\[(.*?)\])?", fold(names)):
        for low, dash, high in (span.partition("-") for span in spans.split(",")):
            if not dash:
                found.append(prefix + low)
            elif low.startswith("0") and len(low) > 1 and len(low) != len(high):
                # Ansible refuses a padded range whose ends differ in width.
                found += [f"{prefix}{number:0{len(low)}}" for number in range(int(low), int(high) + 1)]
            else:
                found.append(f"{prefix}[{low}:{high}]")
    return found
