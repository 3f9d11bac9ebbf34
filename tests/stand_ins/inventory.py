"""An inventory without Ansible, whose variables hold no templates."""

import json

from ansible_collections.muster.hpc.plugins.module_utils._core.codec import encode
from ansible_collections.muster.hpc.plugins.module_utils._core.files import digest
from ansible_collections.muster.hpc.plugins.module_utils._engine.inventory import HostVariables, Inventory
from ansible_collections.muster.hpc.plugins.module_utils._engine.machine import Attachment
from ansible_collections.muster.hpc.plugins.module_utils._families.registry import families


class Attachments(dict):
    """Keeps each value under its Attachment."""

    def __call__(self, value):
        attachment = Attachment(digest(json.dumps(encode(value), sort_keys=True).encode()))
        self[attachment] = value
        return attachment


def inventory_of(groups, variables=None, by_host=None, in_run=None):
    """`variables` are every host's. `inventory.attach[attachment]` gives what was attached."""
    groups_of = {}
    for group, names in groups.items():
        for name in names:
            groups_of.setdefault(name, []).append(group)

    def variables_of(name):
        own = (by_host or {}).get(name, {})
        return HostVariables(name, {"group_names": groups_of[name], **(variables or {}), **own})

    in_run = dict.fromkeys(groups_of if in_run is None else in_run).keys()
    return Inventory({"all": list(groups_of), **groups}, variables_of, in_run, Attachments(), families())
