"""One CycleCloud cluster's REST API."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

from ..._core.errors import MusterError, NoAnswerError
from ..._core.records import dataclass
from .connection import Connection
from .replies import Cluster, Node, parse_cluster, parse_nodes, setting, without_secrets
from .transport import Transport


@dataclass(frozen=True)
class NodeSet:
    """Nodes to create: one with this exact name, or `count` that CycleCloud names."""

    nodearray: str
    count: int = 1
    name: str | None = None
    machine_type: str | None = None
    placement_group: str | None = None
    configuration: Mapping[str, Any] | None = None
    attributes: Mapping[str, Any] | None = None  # other fields of a node, such as KeepAlive

    def as_request(self) -> dict[str, Any]:
        configuration = {"Configuration": self.configuration} if self.configuration else {}
        optional = {
            "nameFormat": self.name,
            "definition": self.machine_type and {"machineType": self.machine_type},
            "placementGroupId": self.placement_group,
            "nodeAttributes": {**(self.attributes or {}), **configuration},
        }
        return {"nodearray": self.nodearray, "count": self.count, **{key: v for key, v in optional.items() if v}}


class CycleCloud:
    def __init__(self, connection: Connection, transport: Transport | None = None) -> None:
        self.connection = connection
        self._transport = transport or Transport(connection)
        self._path = f"/clusters/{quote(connection.cluster, safe='')}"
        self._skipped = 0

    @property
    def warnings(self) -> list[str]:
        found = []
        if self._skipped:
            found.append(f"CycleCloud lists {self._skipped} nodes with no name. They are left out.")
        if self.connection.url.startswith("http:"):
            found.append(f"{self.connection.url} is plain HTTP, so the password travels unencrypted. Use https.")
        return found

    def nodes(self) -> list[Node]:
        return self._nodes_in(self._read("/nodes", "nodes"))

    def cluster(self) -> Cluster:
        return parse_cluster(self._read("/status", "nodearrays"))

    def status(self, with_nodes: bool) -> dict[str, Any]:
        """The cluster as CycleCloud words it, without secrets."""
        return dict(without_secrets(self._read("/status", "nodearrays", {"nodes": "true"} if with_nodes else None)))

    def retry_failed(self) -> None:
        """Has CycleCloud repeat the step at which each failed node stopped."""
        answer = self._transport.trigger(f"/cloud/actions/retry/{quote(self.connection.cluster, safe='')}")
        if answer.status >= 400:
            raise MusterError(
                f"CycleCloud did not retry the nodes of {self.connection.cluster}: {answer.words}. "
                "Use Retry on the cluster's page."
            )

    def create(self, sets: Sequence[NodeSet]) -> tuple[list[Node], list[str]]:
        """The nodes that were made, and for each set CycleCloud's message if it gave one."""
        request_id, reply = self._change("create", {"sets": [each.as_request() for each in sets]})
        granted = reply["sets"] if isinstance(reply.get("sets"), list) else []
        messages = [str(setting(each, "message", "")) for each in granted] + [""] * (len(sets) - len(granted))
        if granted and not any(setting(each, "added") for each in granted):
            return [], messages
        return self._nodes_of(request_id) or [], messages

    def act(self, action: str, nodes: Sequence[Node]) -> dict[str, str]:
        """Start, restart, reimage, shutdown, deallocate, terminate or remove.

        Gives CycleCloud's words for each node that it refused.
        """
        if not nodes:
            raise MusterError(f"No node is selected to {action}. Name at least one.")
        # Selectors add up, so exactly one is sent. An id cannot hit a newer node that has the same name.
        selector = {"ids": [n.id for n in nodes]} if all(n.id for n in nodes) else {"names": [n.name for n in nodes]}
        request_id, reply = self._change(action, selector)
        if not isinstance(reply.get("nodes"), list):
            # The reply was lost. A node that is gone from the list has obeyed.
            obeyed = {node.name for node in self._nodes_of(request_id) or []}
            ignored = {node.name for node in self.nodes()} - obeyed
            return {node.name: "CycleCloud left it out" for node in nodes if node.name in ignored}
        answers = {setting(each, "name"): each for each in reply["nodes"]}
        refused = {}
        for node in nodes:
            if node.name not in answers:
                refused[node.name] = "CycleCloud left it out"
            elif setting(answers[node.name], "status") == "Error":
                refused[node.name] = str(setting(answers[node.name], "error", "no reason given"))
        return refused

    def _change(self, action: str, body: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
        """The request's id, and the reply, which is empty where it was lost and the change is known to be made."""
        request_id = str(uuid.uuid4())
        try:
            answer = self._transport.send(f"{self._path}/nodes/{action}", body={"requestId": request_id, **body})
        except NoAnswerError as error:
            fault = str(error)
        else:
            if answer.body:
                return request_id, answer.body
            fault = f"CycleCloud refused to {action} nodes of {self.connection.cluster}: {answer.words}."
        # 409 means either bad input, or that an earlier try of ours got through.
        if self._nodes_of(request_id) is None:
            raise MusterError(f"{fault} Nothing was changed.")
        return request_id, {}

    def _nodes_of(self, request_id: str) -> list[Node] | None:
        """The nodes that a request made or changed, or None if CycleCloud never took it."""
        try:
            answer = self._transport.send(f"{self._path}/nodes", {"request_id": request_id})
        except NoAnswerError as error:
            raise MusterError(
                f"{error} Request {request_id} may have been carried out; a rerun adds only what is missing."
            ) from None
        return None if answer.status == 404 else self._nodes_in(self._listing(answer.body, "nodes", answer.words))

    def _read(self, path: str, key: str, query: Mapping[str, str] | None = None) -> dict[str, Any]:
        answer = self._transport.send(self._path + path, query)
        if answer.status == 404:
            raise MusterError(
                f"CycleCloud at {self.connection.url} has no cluster {self.connection.cluster!r} ({answer.words}). "
                "Check the name and its letter case."
            )
        return self._listing(answer.body, key, answer.words)

    def _listing(self, body: dict[str, Any], key: str, words: str) -> dict[str, Any]:
        """The reply, if it has a list under `key`. One without must not pass for an empty cluster."""
        if not isinstance(body.get(key), list):
            raise MusterError(
                f"CycleCloud at {self.connection.url} sent no list of {key}: {words or 'it is missing'}. Check url."
            )
        return body

    def _nodes_in(self, body: dict[str, Any]) -> list[Node]:
        nodes, self._skipped = parse_nodes(body["nodes"])
        return nodes
