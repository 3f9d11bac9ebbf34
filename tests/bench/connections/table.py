"""A connection that answers each module call from a table, as a built cluster with nothing to do would."""

import base64
import json
import os
import re
import time
import zlib
from pathlib import Path

from ansible.plugins.connection import ConnectionBase

DOCUMENTATION = """
name: table
short_description: Answer from a table
description: [For the benchmark of the control node.]
author: Muster maintainers
extends_documentation_fragment: [connection_pipelining]
"""

HARDWARE = {"boards": 1, "sockets_per_board": 2, "cores_per_socket": 16, "threads_per_core": 2, "cpus": 64}
FACTS = {"hostname": "head", "has_packages": True, "hardware": {**HARDWARE, "memory_mb": 257000}}


def live():
    keys = {"munge": "0" * 64, "jwt": "1" * 64}
    return {"running": True, "key_digests": keys, "slurm_conf_digest": "2" * 64, "nodes": os.environ["BENCH_NODES"]}


def probe(arguments):
    looks = [{"facts": FACTS if ".slurm." in share["family"] else None} for share in arguments["shares"]]
    return {"standing": {}, "looks": looks}


def change_nodes(arguments):
    names = arguments["order"]["names"]
    nodes = {name: {"state": "online", "reason": "", "jobs": []} for name in names}
    before = dict.fromkeys(names, "online")
    return {"nodes": nodes, "changed_nodes": [], "failed_nodes": {}, "warnings": [], "states_before": before}


TABLE = {
    "look": lambda arguments: {"live": live(), "preview": {}},
    "probe": probe,
    "run_slurmdbd": lambda arguments: {},
    "run_slurmctld": lambda arguments: {"outcome": {}, "failed_nodes": {}, "live": live()},
    "change_nodes": change_nodes,
    "apply_accounts": lambda arguments: {},
}


class Connection(ConnectionBase):
    transport, has_pipelining, always_pipeline_modules = "table", True, True

    def _connect(self):
        self._connected = True
        return self

    def exec_command(self, cmd, in_data=None, sudoable=True):
        with Path(os.environ["BENCH_SENT"], self._play_context.remote_addr).open("a") as sent:
            sent.write(f"{len(cmd) + len(in_data)}\n")
        reply = {"ping": "pong"}
        if packed := re.search(rb'"request": "([^"]+)"', in_data):
            request = json.loads(zlib.decompress(base64.b64decode(packed[1])))
            result = TABLE[request["function"].partition(":")[2]](request["arguments"])
            reply = {"answer": json.dumps({"result": result, "clock": time.time()})}
        return 0, json.dumps(reply).encode(), b""

    def put_file(self, in_path, out_path):
        raise NotImplementedError

    def fetch_file(self, in_path, out_path):
        raise NotImplementedError

    def close(self):
        self._connected = False
