"""A CycleCloud server with state, which refuses what the published API refuses. It needs only the standard library.

Where the API's documentation is silent, it assumes: 401 with an HTML page for a wrong password, 404 for an unknown
cluster, 409 in plain text for an empty selection, and that request ids are remembered for good.
Calls under /stand-in/ are not CycleCloud's: they are how a node's jetpack, or a test, reaches into it.
"""

import base64
import copy
import json
import re
import ssl
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit

SELECTORS = {"names": "Name", "ids": "NodeId", "hostnames": "Hostname", "ip_addresses": "PrivateIp"}
SET_FIELDS = {"nodearray", "count", "definition", "placementGroupId", "nameFormat", "nameOffset", "nodeAttributes"}
ACTIONS = ("start", "deallocate", "terminate", "shutdown", "remove", "restart", "reimage")
SIZES = {"Standard_F2s_v2": 2, "Standard_F8s_v2": 8, "Standard_D2s_v5": 2, "Standard_HB120rs_v3": 120}
NO_CAPACITY = "Allocation failed. We do not have sufficient capacity for the requested VM size in this region."


class RefusedError(Exception):
    def __init__(self, status, text):
        super().__init__(text)
        self.status = status


def merged(base, over):
    both = isinstance(base, dict) and isinstance(over, dict)
    return {**base, **{key: merged(base.get(key), value) for key, value in over.items()}} if both else over


class Cloud:
    """`arrays` maps a name to its fields: Configuration, and optionally maxCount, sizes and any field of a node."""

    def __init__(self, name, arrays, password, addresses=None, now=time.time):
        self.name, self.arrays, self.password, self.now = name, arrays, password, now
        self.addresses = list(addresses or (f"10.0.{high}.{low}" for high in range(64) for low in range(4, 255)))
        self.nodes, self.operations, self.requests = {}, {}, []
        self.boot_seconds = self.stop_seconds = self.hostname_seconds = 0
        self.quota_cores = 10**6
        # Where it is set, each family has this quota of its own, and `quota_cores` is the region's.
        self.family_cores = None
        # The sizes that Azure has none of. CycleCloud grants such a node, which then fails.
        self.sold_out = set()
        # An older server has no lastCapacityFailure.
        self.tells_capacity_failures = True
        # VM size to when Azure last lacked capacity for it.
        self.capacity_failures = {}
        # Node name to the message with which its boot fails, and for how long.
        self.boot_failures = {}
        # Each answers one request: (status, body), "drop" before acting, or "lose" the reply after acting.
        self.faults = []
        self.lock = threading.Lock()

    def add(self, name, array, **fields):
        defaults = {key: value for key, value in self.arrays[array].items() if key[0].isupper()}
        node = {"Name": name, "NodeId": str(uuid.uuid4()), "Template": array, "MachineType": self._sizes(array)[0]}
        self.nodes[name] = {**node, **copy.deepcopy(defaults), "PrivateIp": self.addresses.pop(0), **fields}
        self._head_for(self.nodes[name], "Started")
        return self.nodes[name]

    def answer(self, method, path, query, body):
        if path[:1] == ["stand-in"]:
            (node,) = (each for each in self.nodes.values() if each["PrivateIp"] == body["address"])
            node["_reported"] = (body["hostname"], self.now())
            return 200, {}
        if (method, *path) == ("POST", "cloud", "actions", "retry", self.name):
            self.boot_failures.clear()
            return 200, {}
        if len(path) < 3 or path[0] != "clusters" or path[1] != self.name:
            raise RefusedError(404, "Not found")
        self.advance()
        route = (method, *path[2:])
        if route == ("GET", "nodes"):
            return 200, self._list(query)
        if route == ("GET", "status"):
            return 200, self._status() | (self._list({}) if query.get("nodes") == ["true"] else {})
        if route[:2] == ("POST", "nodes") and route[2:] in [(action,) for action in ("create", *ACTIONS)]:
            return 202, self._change(route[2], body)
        raise RefusedError(404, "Not found")

    def _sizes(self, array):
        return self.arrays[array].get("sizes", ["Standard_F2s_v2"])

    def _head_for(self, node, target):
        node.update(TargetState=target, _since=self.now())
        node["_unserved"] = target == "Started" and node["MachineType"] in self.sold_out
        if node["_unserved"] and self.tells_capacity_failures:
            self.capacity_failures[node["MachineType"]] = self.now()

    def advance(self):
        for node in list(self.nodes.values()):
            age, target = self.now() - node["_since"], node["TargetState"]
            message, failing_for = self.boot_failures.get(node["Name"], ("", 0))
            if target != "Started":
                node["Status"] = target if age >= self.stop_seconds else "Stopping"
                if node["Status"] == "Terminated" and not node.get("Fixed"):
                    self.addresses.append(self.nodes.pop(node["Name"])["PrivateIp"])
            elif node.get("_unserved"):
                node.update(Status="Failed", StatusMessage=NO_CAPACITY)
            elif age < failing_for:
                node.update(Status="Failed", StatusMessage=message)
            else:
                node.pop("StatusMessage", None)
                node["Status"] = "Ready" if age >= self.boot_seconds else "Preparing" if age else "Acquiring"
            hostname, reported = node.get("_reported", (None, 0))
            if hostname and self.now() - reported >= self.hostname_seconds:
                node["Hostname"] = hostname
            elif "Hostname" not in node and age >= self.hostname_seconds:
                node["Hostname"] = "ip-" + "".join(f"{int(part):02X}" for part in node["PrivateIp"].split("."))

    def _list(self, query):
        nodes = self.nodes.values()
        if query.keys() - {"operation", "request_id"} or len(query) > 1:
            raise RefusedError(400, "Give either operation or request_id")
        if query:
            ((key, (wanted,)),) = query.items()
            operation = next((each for each in self.operations.values() if each[key] == wanted), None)
            if not operation:
                raise RefusedError(404, "No operation found for request id")
            nodes = [node for node in nodes if node["NodeId"] in operation["ids"]]
        return {"nodes": [{key: value for key, value in node.items() if key[0] != "_"} for node in nodes]}

    def _live(self, array=None):
        return [n for n in self.nodes.values() if n["TargetState"] == "Started" and array in (None, n["Template"])]

    def _room(self, array, size):
        free_cores = self.quota_cores - sum(SIZES[node["MachineType"]] for node in self._live())
        if self.family_cores is not None:
            free_cores = min(free_cores, self.family_cores - self._used_by_family(size))
        return max(0, min(self.arrays[array].get("maxCount", 100) - len(self._live(array)), free_cores // SIZES[size]))

    def _used_by_family(self, size):
        def family(name):
            return re.sub(r"[0-9]+", "", name, count=1)

        return sum(SIZES[node["MachineType"]] for node in self._live() if family(node["MachineType"]) == family(size))

    def _quotas(self, size):
        used = sum(SIZES[node["MachineType"]] for node in self._live())
        if self.family_cores is None:
            return {"quotaCoreCount": self.quota_cores, "consumedCoreCount": used}
        return {
            "quotaCoreCount": min(self.quota_cores, self.family_cores),
            "consumedCoreCount": self._used_by_family(size),
            "familyQuotaCoreCount": self.family_cores,
            "familyConsumedCoreCount": self._used_by_family(size),
            "regionalQuotaCoreCount": self.quota_cores,
            "regionalConsumedCoreCount": used,
        }

    def _status(self):
        arrays = [
            {
                "name": name,
                "maxCount": array.get("maxCount", 100),
                "maxCoreCount": 10000,
                "nodearray": {"Region": "westeurope", **{key: v for key, v in array.items() if key[0].isupper()}},
                "buckets": [self._bucket(name, size) for size in self._sizes(name)],
            }
            for name, array in self.arrays.items()
        ]
        return {
            "state": "Started",
            "targetState": "Started",
            "maxCount": 1000,
            "maxCoreCount": 100000,
            "nodearrays": arrays,
        }

    def _bucket(self, array, size):
        cores, active = SIZES[size], sum(node["MachineType"] == size for node in self._live(array))
        counts = {
            "max": self.arrays[array].get("maxCount", 100),
            "active": active,
            "available": self._room(array, size),
        }
        return {
            "bucketId": str(uuid.uuid5(uuid.NAMESPACE_URL, array + size)),
            "definition": {"machineType": size},
            "valid": True,
            **{f"{key}Count": count for key, count in counts.items()},
            **{f"{key}CoreCount": count * cores for key, count in counts.items()},
            **self._quotas(size),
            "quotaCount": self._quotas(size)["quotaCoreCount"] // cores,
            "maxPlacementGroupSize": 100,
            "placementGroups": [],
            "lastCapacityFailure": self.now() - self.capacity_failures.get(size, self.now() + 1),
            "virtualMachine": {
                "vcpuCount": cores,
                "pcpuCount": cores,
                "gpuCount": 0,
                "memory": 2.0 * cores,
                "infiniband": False,
            },
        }

    def _change(self, action, body):
        allowed = {"requestId", *(["sets"] if action == "create" else SELECTORS)}
        if not isinstance(body, dict) or body.keys() - allowed:
            raise RefusedError(409, "Invalid input")
        if "requestId" in body and any(each["request_id"] == body["requestId"] for each in self.operations.values()):
            raise RefusedError(409, f"Request {body['requestId']} has been made before")
        touched = []
        reply = self._create(body.get("sets"), touched) if action == "create" else self._act(action, body, touched)
        operation = str(uuid.uuid4())
        ids = {node["NodeId"] for node in touched}
        self.operations[operation] = {"operation": operation, "request_id": body.get("requestId"), "ids": ids}
        return {"operationId": operation, **reply}

    def _create(self, sets, touched):
        if not isinstance(sets, list) or not sets:
            raise RefusedError(409, "At least one set is needed")
        for each in sets:
            if each.keys() - SET_FIELDS or each.get("nodearray") not in self.arrays:
                raise RefusedError(409, f"Unknown node array or field in {each}")
            size = each.get("definition", {}).get("machineType")
            if (
                not isinstance(each.get("count"), int)
                or each["count"] < 1
                or size not in (None, *self._sizes(each["nodearray"]))
            ):
                raise RefusedError(409, f"Invalid count or machine type in {each}")
        return {"sets": [self._create_set(each, touched) for each in sets]}

    def _create_set(self, wanted, touched):
        array = wanted["nodearray"]
        size = wanted.get("definition", {}).get("machineType", self._sizes(array)[0])
        pattern, first = wanted.get("nameFormat", f"{array}-%d"), wanted.get("nameOffset", 1)
        numbers = range(first, first + len(self.nodes) + wanted["count"])
        free = [
            name for name in dict.fromkeys(pattern.replace("%d", str(n)) for n in numbers) if name not in self.nodes
        ]
        names = free[: min(wanted["count"], self._room(array, size))]
        group = {"PlacementGroupId": wanted["placementGroupId"]} if "placementGroupId" in wanted else {}
        fields = merged(
            {"Configuration": self.arrays[array].get("Configuration", {})}, wanted.get("nodeAttributes", {})
        )
        touched += [self.add(name, array, MachineType=size, **group, **copy.deepcopy(fields)) for name in names]
        message = (
            {"message": "Quota or limit reached" if free else "Name in use"} if len(names) < wanted["count"] else {}
        )
        return {"added": len(names), **message}

    def _act(self, action, body, touched):
        chosen = {key: body[key] for key in SELECTORS if key in body}
        if not all(isinstance(listed, list) for listed in chosen.values()) or not any(chosen.values()):
            raise RefusedError(409, "No nodes were selected")
        answers = []
        for node in self.nodes.values():
            if not any(node.get(SELECTORS[key]) in listed for key, listed in chosen.items()):
                continue
            answers.append({"id": node["NodeId"], "name": node["Name"], "status": "OK"})
            if node.get("_error"):
                answers[-1].update(status="Error", error=node["_error"])
                continue
            boots = action in ("start", "restart", "reimage")
            deallocates = action == "deallocate" or (
                action == "shutdown" and node.get("ShutdownPolicy") == "Deallocate"
            )
            self._head_for(node, "Started" if boots else "Deallocated" if deallocates else "Terminated")
            if action == "remove":
                node["Fixed"] = False
            touched.append(node)
        return {"nodes": answers}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def serve(self):
        cloud, address = self.server.cloud, urlsplit(self.path)
        raw = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with cloud.lock:
            cloud.requests.append((self.command, address.path, address.query))
            fault = cloud.faults.pop(0) if cloud.faults else None
            status, body = (
                fault if isinstance(fault, tuple) else (0, "") if fault == "drop" else self._answer(address, raw)
            )
            text = body if isinstance(body, str) else json.dumps(body)
        if fault in ("drop", "lose"):
            self.close_connection = True
            return
        self.send_response(status)
        self.send_header("Content-Type", "text/html" if isinstance(body, str) else "application/json")
        self.send_header("Content-Length", str(len(text.encode())))
        if status in (202, 302):
            self.send_header("Location", f"/operations/{body['operationId']}" if status == 202 else "/login")
        self.end_headers()
        self.wfile.write(text.encode())

    do_GET = do_POST = serve

    def _answer(self, address, raw):
        cloud = self.server.cloud
        if (
            self.headers.get("Authorization")
            != "Basic " + base64.b64encode(f"muster:{cloud.password}".encode()).decode()
        ):
            return 401, "<html><body><h1>Unauthorized</h1></body></html>"
        if raw and self.headers.get("Content-Type") != "application/json":
            return 415, "Send JSON"
        try:
            path = [unquote(part) for part in address.path.split("/")[1:]]
            return cloud.answer(self.command, path, parse_qs(address.query), json.loads(raw) if raw else None)
        except RefusedError as refusal:
            return refusal.status, str(refusal)


def listen(cloud, key_and_certificate, address="127.0.0.1", port=0):
    """Serves in the background until `shutdown` is called on the result."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(key_and_certificate)
    server = ThreadingHTTPServer((address, port), Handler)
    server.socket, server.cloud = context.wrap_socket(server.socket, server_side=True), cloud
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    return server


def main(settings_file, key_and_certificate, address):
    settings = json.loads(Path(settings_file).read_text(encoding="utf-8"))
    cloud = Cloud(**settings.pop("cloud"))
    vars(cloud).update(settings)
    listen(cloud, key_and_certificate, address, 9443)
    threading.Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
