"""The server's custom resources, and the settings that placement sets need."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..._core.errors import MusterError, some_of
from ..._core.files import read_text, write_atomically
from ..._core.reporting import file_diff
from ..._drivers.pbs.attributes import entries
from ..._drivers.pbs.client import Pbs
from ..._drivers.pbs.replies import Job
from ..._drivers.pbs.values import TYPES, Resource, quoted
from ..._engine.joining.locking import cluster_lock

GROUP_ID = "group_id"
_PLACEMENT = {
    "server": {"node_group_enable": "True", "node_group_key": GROUP_ID},
    "sched": {"only_explicit_psets": "True", "do_not_span_psets": "True"},
}
_RESOURCES_LINE = re.compile(r'^([ \t]*resources[ \t]*:[ \t]*"?)([^"\r\n#]*)', re.MULTILINE)


def definition(name: str, given: Any) -> Resource:
    if not re.fullmatch(r"[A-Za-z][\w-]{0,253}", str(name), re.ASCII):
        raise MusterError(
            f"{name!r} cannot name a PBS resource. Start with a letter, and go on with letters, digits, _ and -."
        )
    if not isinstance(given, Mapping) or given.keys() - {"type", "flag"} or given.get("type") not in TYPES:
        raise MusterError(f"The resource {name} is {given!r}. Give a type ({', '.join(TYPES)}), and optionally a flag.")
    flag = str(given.get("flag") or "")
    if not re.fullmatch("[fhimnqr]*", flag) or (set(flag) & set("nf") and "h" not in flag):
        raise MusterError(
            f"The resource {name} has the flag {flag!r}. Use h for a host's, nh if jobs use it up there, or q."
        )
    if set(flag) & set("nfq") and given["type"] not in ("long", "float", "size"):
        raise MusterError(
            f"The resource {name} is a {given['type']}, which no job can use up. Drop n, f and q from its flag."
        )
    return Resource(given["type"], flag)


def scheduled_resources(sched_config: str) -> list[str]:
    return [name for line in _RESOURCES_LINE.findall(sched_config) for name in re.findall(r"[\w-]+", line[1])]


def with_scheduled(sched_config: str, added: Iterable[str], dropped: Iterable[str] = ()) -> str:
    """The text of sched_config with these changes to its `resources:` line.

    The scheduler ignores a resource that is not on this line. Every other byte stays.
    """
    listed, leaving = scheduled_resources(sched_config), set(map(str.lower, dropped))
    new = [name for name in added if name.lower() not in map(str.lower, listed)]
    if not new and leaving.isdisjoint(map(str.lower, listed)):
        return sched_config
    if not _RESOURCES_LINE.search(sched_config):
        sched_config += '\nresources: ""\n'

    def edited(line: re.Match[str]) -> str:
        names = [name for name in re.findall(r"[\w-]+", line[2]) if name.lower() not in leaving] + new
        new.clear()
        return line[1] + ", ".join(names)

    return _RESOURCES_LINE.sub(edited, sched_config)


def converge_resources(
    pbs: Pbs, wanted: Mapping[str, Resource | None], scheduled: Iterable[str], lock: Path, dry_run: bool
) -> dict[str, Any]:
    """Brings the custom resources to what is wanted, where None deletes one."""
    with cluster_lock(lock, dry_run):
        return _converge_resources(pbs, wanted, scheduled, dry_run)


def _converge_resources(
    pbs: Pbs, wanted: Mapping[str, Resource | None], scheduled: Iterable[str], dry_run: bool
) -> dict[str, Any]:
    present = {name.lower(): each for name, each in pbs.settings(wanted)[1].items()}
    directives = [line for name, each in wanted.items() for line in _directives(name, present.get(name.lower()), each)]
    _check_unused(
        pbs,
        [name for name, each in wanted.items() if (has := present.get(name.lower())) and _directives(name, has, each)],
    )
    path = pbs.installation.home / "sched_priv/sched_config"
    before, scheduled = read_text(path), list(scheduled)
    if before is None and scheduled:
        raise MusterError(f"{path} is not on this host. Run this on the PBS server, or set schedule: false.")
    after = before and with_scheduled(before, scheduled, (name for name, each in wanted.items() if each is None))
    if not dry_run:
        pbs.direct(directives)
        if after and after != before:
            write_atomically(path, after.encode(), path.stat().st_mode & 0o777)
            if pid := pbs.installation.pid_of("sched"):
                pbs.runner.output(["kill", "-HUP", str(pid)], changing=True)
    shown = [
        {name: each and asdict(each) for name, each in side.items()}
        for side in ({n: present.get(n.lower()) for n in wanted}, wanted)
    ]
    diff: list[Any] = [{"before": shown[0], "after": shown[1]}] if directives else []
    if after != before:
        diff.append(file_diff(path, before, after))
    return {"changed": bool(diff), "diff": diff}


def _check_unused(pbs: Pbs, changing: list[str]) -> None:
    """Refuses to change or delete a resource that a job asks for.

    The server refuses too, but names no job, and only after the directives before that one.
    """
    jobs = pbs.jobs()[0] if changing else []
    for name in changing:
        if users := [job.id for job in jobs if name.lower() in _requested(job)]:
            raise MusterError(
                f"Cannot change or delete the resource {name}: job {some_of(users)} asks for it. "
                "Run again when that has ended, or change its request with qalter."
            )


def _requested(job: Job) -> set[str]:
    return {name.lower() for names in (job.resources, *(needs for count, needs in job.chunks)) for name in names}


def _directives(name: str, has: Resource | None, wanted: Resource | None) -> list[str]:
    if has and wanted and (has.type, set(has.flag) - {"m"}) == (wanted.type, set(wanted.flag) - {"m"}):
        return []
    if has and not has.custom:
        raise MusterError(f"{name} is built into PBS, as a {has.type} with the flag {has.flag}. Choose another name.")
    if not wanted:
        return [f"delete resource {name}"] if has else []
    flag = f",flag={wanted.flag}" if wanted.flag else ""
    if not has:
        return [f"create resource {name} type={wanted.type}{flag}"]
    setting = f"set resource {name} type={wanted.type}{flag}"
    return [setting] if flag else [f"unset resource {name} flag", setting]


def prepare_server(pbs: Pbs, own: Mapping[str, Any], lock: Path, dry_run: bool) -> dict[str, Any]:
    """Defines the server's resources, and sets or checks placement.

    Placement is checked only on a server that has placement groups.
    """
    with cluster_lock(lock, dry_run):
        return _prepare_server(pbs, own, dry_run)


def wanted_resources(own: Mapping[str, Any]) -> dict[str, Resource]:
    wanted = {name: definition(name, given) for name, given in own["resources"].items()}
    if own["set_placement"]:
        wanted.setdefault(GROUP_ID, Resource("string", "h"))
    return wanted


def check_placement_is_kept(settings: Mapping[str, str | None], where: str) -> None:
    for key, value in _PLACEMENT["server"].items():
        if key in settings and value not in entries(settings[key]):
            raise MusterError(f"{where} has {key}: {settings[key]}, and pbs_set_placement needs {value}. Change one.")


def _prepare_server(pbs: Pbs, own: Mapping[str, Any], dry_run: bool) -> dict[str, Any]:
    wanted = wanted_resources(own)
    result = _converge_resources(pbs, wanted, wanted, dry_run)
    listing, resources = pbs.settings()
    live = {"server": next(iter(listing["Server"].values())), "sched": listing["Sched"].get("default", {})}
    wrong = [
        f"set {kind} {key}={_appended(live[kind].get(key, ''), value) if value == GROUP_ID else value}"
        for kind, settings in _PLACEMENT.items()
        for key, value in settings.items()
        if value not in live[kind].get(key, "").split(",")
    ]
    if own["set_placement"]:
        if not dry_run:
            pbs.direct(wrong)
        return {
            "changed": result["changed"] or bool(wrong),
            "diff": [*result["diff"], *({"prepared": f"{x}\n"} for x in wrong)],
        }
    if GROUP_ID not in scheduled_resources(read_text(pbs.installation.home / "sched_priv/sched_config") or ""):
        wrong.append(f"{GROUP_ID} on the resources: line of sched_config")
    warning = (
        f"Jobs may span placement groups, since the server lacks: {'; '.join(wrong)}. Set pbs_set_placement: true."
    )
    return {**result, "warnings": [warning] if wrong and GROUP_ID in resources else []}


def _appended(listed: str, added: str) -> str:
    """The comma list with one more entry, so that the site's own stay."""
    return quoted(f"{listed},{added}") if listed else added
