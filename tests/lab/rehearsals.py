"""Rehearsals on a lab's head, which must have the library."""

import json
import shlex

from .hosts import CHECKOUT
from .podman import podman


class Rehearsals:
    def __init__(self, cluster):
        self.cluster = cluster
        podman("cp", str(CHECKOUT / "tests/lab/rehearsal_call.py"), f"{cluster.lab.container('head')}:/opt/")

    def command(self, function, **arguments):
        return f"python3 /opt/rehearsal_call.py {function} {shlex.quote(json.dumps(arguments))}"

    def call(self, function, **arguments):
        return json.loads(self.cluster.root("head", self.command(function, **arguments)))

    def of(self, *edits, **how):
        """The findings for today's files with these edits."""
        return self.call("rehearsal", edits=edits, **how)


def fates(found):
    return {job["name"]: (job["fate"], job["reason"]) for job in found["jobs"]}
