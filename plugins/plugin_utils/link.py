"""Sends the library's calls over one task's connection."""

from __future__ import annotations

import base64
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ansible.errors import AnsibleConnectionFailure
from ansible.utils.display import Display

from ..module_utils._core.codec import decode, encode
from ..module_utils._core.errors import MusterError
from ..module_utils._core.files import digest
from ..module_utils._core.hiding import hidden
from ..module_utils._core.program import zipapp
from ..module_utils._engine.calls import Answer, Request
from ..module_utils._engine.inventory import HostVariables
from ..module_utils._engine.machine import Origin
from ..module_utils._engine.running.caller import UnreachableError
from ..module_utils._engine.running.store import PRIVATE_TEXTS, Store
from ..module_utils._host.packages import old_python_fault
from . import internals
from .origin import origin_of

_WORDS_OF_A_FAILURE = ("msg", "module_stdout", "module_stderr")


def pack_library(store: Store) -> None:
    library = zipapp()
    store.put(digest(library), "library digest")
    store.put(_packed(library), "library")


@dataclass
class AnsibleLink:
    action: Any
    task_vars: dict[str, Any]
    store: Store
    variables_of: Callable[[str], HostVariables]
    # The Python that Ansible found on the host, which the task's result must pass on.
    facts: dict[str, Any] = field(default_factory=dict)

    def send(self, host: str, request: Request, unseen: bool) -> Answer:
        self._connect_as(host)
        # Any answer may hold a file with a password in it.
        internals.hide_replies(self.action)
        text = json.dumps(encode(replace(request, login=self._login(), origin=self._origin(request))))
        options = {"digest": self.store.require(str, "library digest"), "request": _packed(text.encode())}
        result = self._call(host, options)
        if result.get("lacks_library"):
            result = self._call(host, {**options, "library": self.store.require(str, "library")})
        if "answer" not in result:
            if fault := old_python_fault(" ".join(result.get(key, "") for key in _WORDS_OF_A_FAILURE)):
                raise MusterError(f"{host} {fault}")
            said = [] if unseen else [result.get("module_stdout", "")]
            words = " ".join([result.get("msg", ""), *said, result.get("module_stderr", "")[-3000:]])
            raise MusterError(f"{host}: {words.strip()}")
        return decode(Answer, json.loads(result["answer"]))

    def reconnect(self) -> bool:
        return reconnect(self.action)

    def say(self, text: str) -> None:
        Display().display(hidden(text, self.store.get(list[str], PRIVATE_TEXTS) or []))

    def conclude(self, lines: list[str]) -> None:
        self.say(f"\n{'SUMMARY ':*<80}\n" + "\n".join(lines) + "\n\n")

    def hosts_in_limit(self) -> list[str]:
        return internals.hosts_in_limit(self.action)

    def cloud_of(self, source: str) -> Any:
        return internals.cloud_of(self.action, source)

    def _call(self, host: str, options: dict[str, str]) -> dict[str, Any]:
        try:
            result: dict[str, Any] = self.action._execute_module("muster.hpc._call", options, task_vars=self.task_vars)
        except AnsibleConnectionFailure as error:
            raise UnreachableError(host, str(error)) from None
        self.facts.update(result.get("ansible_facts", {}))
        return result

    def _connect_as(self, host: str) -> None:
        """Ansible templates a delegate's connection variables with the *original* host's inventory_hostname.

        So with `ansible_host: "{{ inventory_hostname }}.cluster"`, a delegated task would run on the wrong machine.
        """
        delegate = self.action._task.delegate_to
        if host != (delegate or self.task_vars["inventory_hostname"]):
            raise MusterError(f"{host} has left this run since its step was planned. Run it again.")
        if not delegate:
            return
        variables = self.variables_of(host)
        for plugin, option, names in internals.connection_options(self.action):
            # As in Ansible, the last of an option's variables wins.
            if named := [name for name in names if name in variables.raw]:
                plugin.set_option(option, variables.value(named[-1], secret="pass" in option))

    def _origin(self, request: Request) -> Origin | None:
        """For Slurm's timeline. It is worked out once in a run, and only where it can be recorded."""
        if request.dry_run or not (self.action._task.run_once and self.task_vars["groups"].get("slurm_controller")):
            return None
        if not self.store.has("origin"):
            self.store.put(origin_of(self.task_vars), "origin")
        return self.store.require(Origin, "origin")

    def _login(self) -> str:
        connection = self.action._connection
        return str((connection.has_option("remote_user") and connection.get_option("remote_user")) or "")


def reconnect(action: Any) -> bool:
    with suppress(AnsibleConnectionFailure):
        action._connection.reset()
        return bool(action._low_level_execute_command("true", sudoable=False)["rc"] == 0)
    return False


def _packed(content: bytes) -> str:
    """Ansible replaces certain words in a module's options, and none of them can occur in base64."""
    return base64.b64encode(zlib.compress(content, zlib.Z_BEST_SPEED)).decode()
