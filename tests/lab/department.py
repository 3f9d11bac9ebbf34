"""The example inventory `department` on a lab, with the site's own values in place of the example's."""

import shutil

import yaml

from .cluster import Cluster
from .directories import Slapd, group_entry, user_entry
from .hosts import CHECKOUT
from .people import Visitor, keep_the_labs_key_for_admin

EXAMPLE = CHECKOUT / "inventories/examples/department"
# More than a page of them.
STRANGERS = [f"stranger{number}" for number in range(520)]
CHEMISTS = [f"chemist{number}" for number in range(20)]
# A container cannot mount. The link leads to the lab's volume, and taking it away stands for a lost mount.
MOUNT, UNMOUNT = "ln -sn /home /data", "rm /data"


class Department(Cluster):
    """ann leads physics, bob is in a group within it, cy is a chemist, and ada is an admin."""

    def __init__(self, lab, folder):
        super().__init__(lab, folder)
        self._hosts_file = shutil.copy(EXAMPLE / "hosts", folder)
        self.directory = Slapd(self, "head")
        self.people = {}
        entries = [self.person(name) for name in ("ann", "bob", "cy", "ada")]
        entries += [user_entry(name, 7000 + at) for at, name in enumerate([*CHEMISTS, *STRANGERS])]
        self.directory.apply("".join(entries))
        self.directory.apply(
            group_entry("physics-leads", 5001, ["ann"])
            + group_entry("Optics Lab", 5002, ["bob"])
            + group_entry("physics", 5003, ["ann"], ["Optics Lab"])
            + group_entry("chemistry", 5004, ["cy", *CHEMISTS])
            + group_entry("hpc-admins", 5005, ["ada"])
        )
        self.variables = yaml.safe_load((EXAMPLE / "group_vars/all.yml").read_text())
        self.variables |= self.directory.variables(Slapd.reader)
        self.variables |= {"cluster_home": False, "cluster_mounts": {"/data": None}, "directory_sync_seconds": 10}
        self.variables["software_module_folders"] = ["/home/modulefiles"]
        for host in lab.hosts:
            keep_the_labs_key_for_admin(self, host)
            self.root(host, MOUNT)

    def person(self, name):
        """The entry of one who has a key."""
        self.people[name] = Visitor(self, name)
        return user_entry(name, 6000 + len(self.people), f"sshPublicKey: {self.people[name].public_key.strip()}")

    def inventory(self, variables=None, host_variables=None, groups=None):
        return [*super().inventory(variables, host_variables, groups), "-i", self._hosts_file]
