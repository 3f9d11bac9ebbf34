"""Slurm's library on a lab's head, where a call costs a fraction of a playbook's run."""

import json
import shlex

from .hosts import CHECKOUT
from .podman import podman


class Library:
    def __init__(self, cluster):
        self.cluster = cluster
        for source in ("plugins/module_utils", "tests/lab/library_call.py"):
            podman("cp", str(CHECKOUT / source), f"{cluster.lab.container('head')}:/opt/")

    def call(self, step, options, **how):
        asked = shlex.quote(json.dumps({"step": step, "options": options, **how}))
        return json.loads(self.cluster.root("head", f"python3 /opt/library_call.py {asked}"))

    def configure(self, **options):
        result = self.call("configure", options)
        assert "refused" not in result, result["refused"]
        return result

    def refusal(self, **options):
        """The message with which `configure` refuses. It must have left the files and the record as they were."""
        files = "cat /etc/slurm/*.conf /etc/slurm/muster/record.json* | sha256sum"
        before = self.cluster.root("head", files)
        result = self.call("configure", options)
        assert self.cluster.root("head", files) == before
        assert "refused" in result, result
        return result["refused"]

    def accounts(self, prune=False, dry_run=False, allow_stranding=False, **tree):
        options = {"tree": tree, "prune": prune, "allow_stranding": allow_stranding}
        return self.call("accounts", options, dry_run=dry_run)

    def findings(self, **tree):
        accounts = {"tree": tree, "prune": False} if tree else {}
        return " ".join(self.call("doctor", {}, accounts=accounts)["findings"])
