"""What the day-two jobs share on the control node. Each public method of a job is one task of the role slurm_care."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from ansible.errors import AnsibleConnectionFailure

from ...module_utils._core.errors import MusterError
from ..remote import connect_as, run_module
from ..slurm_host import SlurmHost, location_of
from ..variables import HostVariables, RoleVariables

Result = dict[str, Any]


class Job:
    def __init__(self, action: Any, task_vars: dict[str, Any]) -> None:
        self.action, self.task_vars = action, task_vars
        self.host: str = task_vars["inventory_hostname"]
        self.dry_run: bool = action._task.check_mode

    @cached_property
    def given(self) -> RoleVariables:
        return RoleVariables(HostVariables(self.action, self.host), "slurm_care")

    @property
    def cluster(self) -> Mapping[str, Any]:
        cluster: Mapping[str, Any] = self.task_vars["muster_slurm"]
        return cluster

    @property
    def member(self) -> Mapping[str, Any]:
        return self.member_of(self.host)

    @property
    def in_run(self) -> list[str]:
        """The cluster's hosts that have neither failed nor been lost."""
        return [name for name in self.task_vars["ansible_play_batch"] if name in self.cluster["hosts"]]

    def member_of(self, host: str) -> Mapping[str, Any]:
        member: Mapping[str, Any] = self.cluster["hosts"][host]["member"]
        return member

    def nodes_of(self, hosts: Iterable[str]) -> list[str]:
        return [name for host in hosts if (name := self.member_of(host)["node_name"])]

    def variables_of(self, host: str) -> SlurmHost:
        return SlurmHost(HostVariables(self.action, host))

    def answers(self, registered: str, hosts: Iterable[str] | None = None) -> dict[str, Any]:
        return {
            name: self.task_vars["hostvars"][name][registered] for name in (self.in_run if hosts is None else hosts)
        }

    def need(self, hosts: Iterable[str], otherwise: str) -> None:
        if missing := set(filter(None, hosts)) - set(self.in_run):
            raise MusterError(f"{', '.join(sorted(missing))} has failed, or is not in this run. {otherwise}")

    def here(self, step: str, secrets: Mapping[str, str] | None = None, **given: Any) -> Result:
        return self._call(self.host, step, given, secrets)

    def on(self, host: str, step: str, secrets: Mapping[str, str] | None = None, **given: Any) -> Result:
        """For a task that is delegated to `host`."""
        connect_as(self.action, host)
        try:
            return self._call(host, step, given, secrets)
        except AnsibleConnectionFailure as error:
            # Left to Ansible, this would mark the first host of the play as unreachable, and go on.
            raise MusterError(f"{host} cannot be reached: {error}") from None

    def on_primary(self, step: str, **given: Any) -> Result:
        return self.on(self.cluster["primary"], step, **given)

    def _call(self, host: str, step: str, given: Mapping[str, Any], secrets: Mapping[str, str] | None) -> Result:
        options = {"step": step, "given": given, "secrets": secrets, **location_of(HostVariables(self.action, host))}
        result = run_module(self.action, "_slurm_care", options, self.task_vars)
        if result.get("failed"):
            raise MusterError(result["msg"])
        return result
