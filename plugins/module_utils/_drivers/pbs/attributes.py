"""The attributes of PBS's server and queues that qmgr can set: their names, and what their values mean."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..._core.errors import MusterError, did_you_mean
from ..._core.records import dataclass
from . import values
from .values import Resource


def _of(kind: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), kind)


# Beside the types of a resource there are time, limit, set (a list that PBS sorts) and queue_type. The last two kinds
# here take a resource after a dot, as in resources_max.walltime, and their values have that resource's type.
_PER_RESOURCE, _LIMIT_PER_RESOURCE = "per resource", "limit per resource"
_COMMON = {
    **_of("boolean", "acl_host_enable acl_user_enable"),
    **_of("long", "backfill_depth max_array_size max_running max_user_run max_group_run"),
    **_of("long", "max_user_run_soft max_group_run_soft"),
    **_of("string", "comment"),
    **_of("string_array", "node_group_key"),
    **_of("set", "acl_hosts acl_users"),
    **_of("limit", "max_queued max_run max_run_soft queued_jobs_threshold"),
    **_of(_PER_RESOURCE, "default_chunk resources_available resources_default resources_max"),
    **_of(_PER_RESOURCE, "max_user_res max_group_res max_user_res_soft max_group_res_soft"),
    **_of(_LIMIT_PER_RESOURCE, "max_queued_res max_run_res max_run_res_soft queued_jobs_threshold_res"),
}
QUEUE = {
    **_COMMON,
    "queue_type": "queue_type",
    **_of("boolean", "enabled started from_route_only acl_group_enable alt_router route_held_jobs route_waiting_jobs"),
    **_of("long", "Priority max_queuable checkpoint_min kill_delay route_retry_time route_lifetime"),
    **_of("string", "partition"),
    **_of("string_array", "route_destinations"),
    **_of("set", "acl_groups"),
    **_of(_PER_RESOURCE, "resources_min"),
}
SERVER = {
    **_COMMON,
    **_of("boolean", "scheduling flatuid acl_host_moms_enable query_other_jobs node_pack node_group_enable"),
    **_of("boolean", "resv_enable acl_resv_host_enable acl_resv_group_enable acl_resv_user_enable"),
    **_of("boolean", "eligible_time_enable job_history_enable clear_topjob_estimates_enable"),
    **_of("boolean", "acl_krb_realm_enable cred_renew_enable"),
    **_of("long", "log_events scheduler_iteration node_fail_requeue resend_term_delay max_job_sequence_id"),
    **_of("long", "rpp_retry rpp_highwater rpp_max_pkt_check reserve_retry_time reserve_retry_init"),
    **_of("long", "max_concurrent_provision python_restart_max_hooks python_restart_max_objects"),
    **_of("long", "sync_mom_hookfiles_timeout"),
    **_of("time", "job_history_duration job_requeue_timeout resv_post_processing_time python_restart_min_interval"),
    **_of("time", "cred_renew_period cred_renew_cache_period"),
    **_of("size", "jobscript_max_size"),
    **_of("string", "default_queue default_node default_qsub_arguments default_qdel_arguments job_sort_formula"),
    **_of("string", "mailer mail_from cred_renew_tool"),
    **_of("string_array", "pnames restrict_res_to_release_on_suspend"),
    **_of("set", "managers operators acl_roots acl_resv_hosts acl_resv_groups acl_resv_users"),
    **_of("set", "acl_krb_realms acl_krb_submit_realms"),
}
# Unsetting one of these brings back its default, or leaves a queue that cannot work.
_ALWAYS_SET = {
    "queue": {"queue_type"},
    "server": {
        *("scheduling", "scheduler_iteration", "log_events", "mailer", "mail_from", "query_other_jobs", "resv_enable"),
        *("max_array_size", "max_concurrent_provision", "eligible_time_enable", "clear_topjob_estimates_enable"),
        *("node_fail_requeue", "resend_term_delay", "resources_default.ncpus"),
    },
}
# qmgr lists these resources as long, and prints their values as times.
_TIMES = ("walltime", "min_walltime", "max_walltime", "soft_walltime", "cput", "pcput")
_TIME = re.compile(r"[0-9]{1,12}(:[0-5]?[0-9]){0,2}")
_LIMIT = r"\[\s*([ougp])\s*:\s*([^=\[\],\s]+)\s*=\s*([^\[\],]+?)\s*\]"


@dataclass(frozen=True)
class Attributes:
    """Those of one kind of object. Without `resources`, a resource's value is taken as it is."""

    kind: str  # server or queue
    resources: Mapping[str, Resource] | None = None

    @property
    def _types(self) -> dict[str, str]:
        return SERVER if self.kind == "server" else QUEUE

    def checked(self, given: Any, where: str) -> dict[str, str | None]:
        """The attributes as qmgr takes them, under PBS's own spelling. None unsets one."""
        if not isinstance(given, Mapping):
            raise MusterError(f"{where} is {given!r}. Give a mapping of PBS's attributes.")
        found: dict[str, str | None] = {}
        for typed, value in _flattened(given):
            try:
                key = self._spelt(typed)
                if key in found:
                    raise MusterError("it is given twice")
                found[key] = self._written(key, value)
            except MusterError as fault:
                raise MusterError(f"{where} has {typed}: {value!r}, and {str(fault).rstrip('.')}.") from None
        return found

    def same(self, key: str, first: str, second: str) -> bool:
        kind, is_limit = self._type_of(key)
        if not is_limit:
            return _same_value(first, second, kind)
        old, new = _limits(first), _limits(second)
        return old.keys() == new.keys() and all(_same_value(old[who], new[who], kind) for who in old)

    def _spelt(self, typed: str) -> str:
        given, dot, resource = typed.partition(".")
        name = next((each for each in self._types if each.lower() == given.lower()), None)
        if not name:
            raise MusterError(f"a {self.kind} has no such attribute to set.{did_you_mean(given, self._types)}"[:-1])
        if self._types[name] not in (_PER_RESOURCE, _LIMIT_PER_RESOURCE):
            if dot:
                raise MusterError(f"{name} takes one value, and no resource")
            return name
        if not re.fullmatch(r"[A-Za-z][\w-]*", resource, re.ASCII):
            raise MusterError(f"it needs a resource's name, as in {name}.ncpus")
        if self.resources is None:
            return f"{name}.{resource}"
        known = next((each for each in self.resources if each.lower() == resource.lower()), None)
        if not known:
            raise MusterError(f"the server has no resource {resource}. Define it in pbs_resources")
        return f"{name}.{known}"

    def _type_of(self, key: str) -> tuple[str, bool]:
        """The type of its values, and whether it is a list of limits."""
        name, resource = key.partition(".")[::2]
        kind = self._types.get(name, "string")
        if kind not in (_PER_RESOURCE, _LIMIT_PER_RESOURCE):
            return ("long", True) if kind == "limit" else (kind, False)
        defined = (self.resources or {}).get(resource, Resource("string_array"))
        return "time" if resource in _TIMES else defined.type, kind == _LIMIT_PER_RESOURCE

    def _written(self, key: str, value: Any) -> str | None:
        if value is None or value in ("", []):
            if key in _ALWAYS_SET[self.kind]:
                raise MusterError("PBS always has a value for it. Give one, or leave it out")
            return None
        kind, is_limit = self._type_of(key)
        if not is_limit:
            return _written_value(value, kind)
        text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
        if not re.fullmatch(rf"\s*{_LIMIT}(\s*,\s*{_LIMIT})*\s*", text):
            raise MusterError('it is to be limits in quotes, such as "[u:PBS_GENERIC=4]" or "[o:PBS_ALL=100]"')
        limits = _limits(text)
        if any(who.startswith("o:") != who.endswith(":PBS_ALL") for who in limits):
            raise MusterError("o: and PBS_ALL go only with each other")
        return values.quotable(",".join(f"[{who}={_written_value(most, kind)}]" for who, most in limits.items()))


def entries(text: str | None) -> list[str]:
    return [each.strip() for each in (text or "").split(",") if each.strip()]


def is_true(text: str | None) -> bool:
    return values.understood(text or "", "boolean") is True


def _flattened(given: Mapping[Any, Any]) -> Iterator[tuple[str, Any]]:
    for key, value in given.items():
        if isinstance(value, Mapping):
            yield from ((f"{key}.{resource}", each) for resource, each in value.items())
        else:
            yield str(key), value


def _limits(text: str) -> dict[str, str]:
    return {f"{kind}:{name}": most for kind, name, most in re.findall(_LIMIT, text)}


def _seconds(text: str) -> int | None:
    parts = text.strip().split(":") if _TIME.fullmatch(text.strip()) else []
    return sum(int(part) * 60**at for at, part in enumerate(reversed(parts))) if parts else None


def _written_value(value: Any, kind: str) -> str:
    if kind == "time":
        if (seconds := _seconds(str(value))) is None:
            raise MusterError("it is to be seconds, or a time such as 48:00:00")
        return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    if kind == "queue_type":
        meant = [each for each in ("Execution", "Route") if each.lower().startswith(str(value).lower())]
        if not meant:
            raise MusterError("it is to be Execution or Route")
        return meant[0]
    text = values.written(value, "string_array" if kind == "set" else kind)
    if kind == "set":
        return ",".join(dict.fromkeys(entries(text)))
    return text.capitalize() if kind == "boolean" else text


def _same_value(first: str, second: str, kind: str) -> bool:
    if kind == "time":
        return first == second or (_seconds(first) is not None and _seconds(first) == _seconds(second))
    if kind == "set":
        return set(entries(first)) == set(entries(second))
    if kind == "string":
        return values.as_listed(first) == values.as_listed(second)
    return values.same(first, second, kind)
