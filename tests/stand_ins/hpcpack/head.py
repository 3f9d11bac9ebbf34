"""The head node. It skips a node that is in the wrong state for a call, and leaves it out of the reply.

Calls under /stand-in/ are not HPC Pack's: they are how a test submits a job, or acts as another admin.
"""

import json
import sys
import threading
import time
import uuid
from contextlib import suppress
from urllib.parse import unquote

from .web import Refusal, post, serve

# For each call: the states in which it is taken, and the two that follow.
MOVES = {
    "assignTemplate": (("Unknown",), "Provisioning", "Offline"),
    "bringOnline": (("Offline", "Draining"), "Starting", "Online"),
    "takeOffline": (("Online",), "Draining", "Offline"),
    "remove": (("Offline", "Unknown"), "Removing", None),
}


class Head:
    def __init__(self, name, key, pause=0.2):
        self.name, self.key, self.pause, self.lock = name, key, pause, threading.Lock()
        self.nodes, self.groups, self.jobs, self.serial = {}, ["HeadNodes", "ComputeNodes"], {}, 0
        self.add(name.upper(), "Online", "HeadNodes")

    def add(self, name, state="Unknown", *groups):
        fields = {
            "Name": name,
            "Id": str(uuid.uuid4()),
            "NodeState": state,
            "Groups": list(groups),
            "NodeTemplate": None,
        }
        return self.nodes.setdefault(name, {**fields, "heard": time.time(), "next": None})

    def answer(self, request, raw):
        area, _api, *path = map(unquote, request.path.split("/")[1:])
        with self.lock:
            self._advance()
            if area == "HpcLinux":
                if request.headers.get("AuthenticationKey", "") != self.key:
                    raise Refusal(401, "")
                return self._hear(path[0].upper(), path[1], json.loads(raw))
            if not request.connection.getpeercert():
                raise Refusal(403, "")
            if area == "stand-in":
                self.serial += 1
                self.jobs[self.serial] = json.loads(raw)
                return self.serial
            return self._manage(request.command, "/".join(path), json.loads(raw) if raw else None)

    def _hear(self, name, what, body):
        if what == "registerrequested":
            self.add(name)
        elif what == "taskcompleted":
            self.jobs.pop(body["JobId"], None)
        elif node := self.nodes.get(name):
            if node.setdefault("started", body["Started"]) != body["Started"]:
                self.jobs = {key: job for key, job in self.jobs.items() if job.get("running") != name}
            node.update(heard=time.time(), started=body["Started"])
        return -1

    def _manage(self, method, path, body):
        if (method, path) == ("GET", "nodes"):
            return [{"Id": node["Id"], "Name": name} for name, node in self.nodes.items()]
        if (method, path) in (("GET", "nodes/status"), ("POST", "nodes/status/getExact")):
            return list(map(self._status, self._named(body["nodeNames"]) if body else self.nodes.values()))
        if path == "node-groups":
            self.groups += [body["name"]] if body else []
            return self.groups if method == "GET" else None
        if method != "POST":
            raise Refusal(404, "Not found")
        if path == "auto-scale/check-nodes-idle":
            return [{"NodeName": node["Name"]} for node in self._named(body) if not self._is_busy(node)]
        if path == "auto-scale/grow-decision":
            waiting = sum("running" not in job for job in self.jobs.values())
            return {"Default": {"CoresToGrow": waiting / 2, "NodesToGrow": 0.0, "SocketsToGrow": 0.0}}
        return self._change_nodes(path, body)

    def _change_nodes(self, path, body):
        kind, _slash, what = path.partition("/")
        if kind == "node-groups" and what in self.groups:
            taken = [node for node in self._named(body) if node["NodeState"] == "Offline"]
            for node in taken:
                node["Groups"].append(what)
        elif kind == "nodes" and what in MOVES:
            taken = [
                n
                for n in self._named(body["nodeNames"] if what == "assignTemplate" else body)
                if n["NodeState"] in MOVES[what][0]
            ]
            for node in taken:
                node.update(NodeState=MOVES[what][1], next=(time.time() + self.pause, MOVES[what][2]))
                node.update(
                    {"NodeTemplate": body["templateName"], "Groups": ["ComputeNodes"]}
                    if what == "assignTemplate"
                    else {}
                )
        else:
            raise Refusal(404, "Not found")
        return [node["Name"] for node in taken]

    def _named(self, names):
        return [self.nodes[name.upper()] for name in names if name.upper() in self.nodes]

    def _is_busy(self, node):
        return any(job.get("running") == node["Name"] for job in self.jobs.values())

    def _status(self, node):
        silent = time.time() - node["heard"] > 8 and "HeadNodes" not in node["Groups"]
        health = "Unapproved" if node["NodeState"] == "Unknown" else "Error" if silent else "OK"
        return {**{key: node[key] for key in ("Name", "NodeState", "Groups", "NodeTemplate")}, "NodeHealth": health}

    def _advance(self):
        for name, node in list(self.nodes.items()):
            if (
                node["next"]
                and node["next"][0] <= time.time()
                and not (node["NodeState"] == "Draining" and self._is_busy(node))
            ):
                node.update(NodeState=node["next"][1], next=None)
                if not node["NodeState"]:
                    del self.nodes[name]
        for key, job in self.jobs.items():
            if "running" not in job and self.nodes.get(job["node"].upper(), {}).get("NodeState") == "Online":
                start = {"commandLine": job["command"], "taskRequeueCount": 0}
                body = {"m_Item1": {"JobId": key, "TaskId": key}, "m_Item2": start, "m_Item3": "researcher"}
                back = f"https://{self.name}:443/HpcLinux/api/{job['node']}/taskcompleted"
                with suppress(OSError):
                    post(
                        f"https://{job['node']}:40002/api/{job['node']}/startjobandtask",
                        body,
                        AuthenticationKey=self.key,
                        CallbackURI=back,
                    )
                    job["running"] = job["node"].upper()


if __name__ == "__main__":
    serve(Head("head", sys.argv[1]).answer, "", 443, sys.argv[2], None, sys.argv[3])
    threading.Event().wait()
