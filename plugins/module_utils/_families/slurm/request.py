"""What a run asks for, checked, and merged into the record."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from ..._core.codec import DecodeError, decode
from ..._core.errors import MusterError, did_you_mean
from ..._core.hostlist import expand, fold
from ..._core.records import dataclass
from ..._drivers.slurm.conffile import escape, logical_lines, parse
from ..._drivers.slurm.installation import Hardware
from ..._host.gpus import Gpu
from ..._host.names import check_address, check_path
from . import defaults, more_files, ordering
from .gpu_types import with_gpu_types
from .hardware import reconcile
from .names import check_cluster_name, check_name
from .record import DEFAULT_MEMORY_MARGIN, Controller, Needs, NodeDefinition, PartitionDefinition, Record, Scratch
from .render import members_of, partitions_of
from .settings import Settings, lines_from_yaml

_NODE_KEYS = (
    *("address", "hardware", "gpus", "scratch", "memory_margin", "conf", "gres_conf"),
    *("accept_hardware", "resolve", "exclusive"),
)
_PLAIN_OPTIONS = (
    *("cluster_name", "database_address", "database_port"),
    *("configless", "confinement", "defaults", "job_submit_lua", "script_digests", "cloud"),
    *("private_tmp", "has_modules"),
)
_PATH_SETTINGS = ("StateSaveLocation", "SlurmdSpoolDir", "SlurmctldLogFile", "SlurmdLogFile")
_NOT_REMOVABLE = ("ClusterName", "SlurmctldHost", "SlurmUser", "StateSaveLocation")


@dataclass(frozen=True)
class Edit:
    """A new record, and the nodes that could not be given what was asked."""

    record: Record
    failed_nodes: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def cluster_conf(given: Any, where: str) -> Settings:
    conf = Settings.from_yaml(given, where)
    if "PartitionName" in conf:
        raise MusterError(f"{where} has PartitionName. Give partitions in slurm_partitions.")
    for key in _NOT_REMOVABLE:
        if key in conf and not conf.get(key):
            raise MusterError(f"{where} removes {key}, which every cluster needs. Give a value, or drop the key.")
    for key in filter(conf.get, _PATH_SETTINGS):
        check_path(conf.get(key), f"{where}: {key}")
    if conf.get("ClusterName"):
        check_cluster_name(conf.get("ClusterName"), f"{where}: ClusterName")
    return conf


def node_definition(name: str, given: Any, prefix: str = "") -> NodeDefinition:
    """A node's options, checked. `prefix` turns the keys into the role's variable names, for messages."""
    if not isinstance(given, Mapping):
        raise MusterError(f"Node {name} is {given!r}. Give a mapping with any of {', '.join(_NODE_KEYS)}.")
    if unknown := given.keys() - set(_NODE_KEYS):
        key = min(map(str, unknown))
        raise MusterError(
            f"Node {name} has the key {key}. Slurm's settings go under conf.{did_you_mean(key, _NODE_KEYS)}"
        )
    margin = given.get("memory_margin", DEFAULT_MEMORY_MARGIN)
    if not isinstance(margin, int) or not 0 <= margin <= 50:
        raise MusterError(f"{prefix}memory_margin of {name} is {margin!r}. Give a whole percentage from 0 to 50.")
    address = str(given.get("address") or name)
    check_address(address, f"{prefix}address of {name}")
    conf_variable = f"{prefix}node_conf" if prefix else "conf"
    conf = Settings.from_yaml(given.get("conf") or {}, f"{conf_variable} of {name}", one_line=True)
    lines = lines_from_yaml(given.get("gres_conf") or [], f"{prefix}gres_conf of {name}")
    if any("NodeName" in each for each in [conf, *lines]):
        raise MusterError(f"The settings of {name} have NodeName. Drop it: each line is given this node's name.")
    try:
        hardware = Hardware(**{key: int(v) for key, v in given["hardware"].items()}) if given.get("hardware") else None
        gpus = tuple(_gpu(**gpu) for gpu in given.get("gpus") or ())
        scratch = decode(Scratch, given["scratch"]) if given.get("scratch") else None
    except (TypeError, ValueError, AttributeError, DecodeError) as error:
        raise MusterError(f"hardware, gpus or scratch of {name} is not as slurm_config documents it: {error}") from None
    gres_conf = tuple(line.as_dict() for line in lines)
    return NodeDefinition(address, hardware, gpus, int(margin), conf.as_dict(), gres_conf, scratch)


def _gpu(file: Any, type: Any = "", socket: Any = None, product: Any = None, slices: Any = None) -> Gpu:
    """A GPU from its options. YAML makes a number of a type such as 3090."""
    socket, slices = (None if each is None else int(each) for each in (socket, slices))
    return Gpu(str(file), str(type or ""), socket, str(product) if product else None, slices)


def partition_definition(name: str, given: Any, where: str) -> PartitionDefinition:
    check_name(name, "partition", f"Rename it in {where}.")
    conf = Settings.from_yaml(given, f"{where}: {name}", one_line=True)
    if "groups" in conf:
        raise MusterError(f"{where}: {name} has groups, which only the role can look up. Give hosts.")
    return PartitionDefinition(fold(expand(conf.get("hosts"))), conf.without("hosts").as_dict())


def plugstack_lines(given: Sequence[Any], where: str) -> tuple[str, ...]:
    lines = tuple(line.strip() for entry in given for line in str(entry).splitlines() if line.strip())
    for line in lines:
        words = line.split()
        if not line.startswith("#") and (len(words) < 2 or words[0] not in ("required", "optional", "include")):
            raise MusterError(f"{where} has {line!r}. Write required, optional or include, and then a path.")
    return lines


def shared_gres_lines(given: Sequence[Any], where: str) -> tuple[str, ...]:
    """The lines of gres.conf for all nodes, checked. They stay as they are written, since some are no Key=Value."""
    lines = tuple(escape(line) for entry in given for line in logical_lines(str(entry)))
    try:
        list(parse("\n".join(lines)))
    except MusterError as error:
        raise MusterError(f"{where}: {error}") from None
    return lines


def required_plugins(plugstack: Iterable[str]) -> list[str]:
    """The plugins that plugstack.conf requires. Without one of these, no job can be submitted or started."""
    return [line.split()[1] for line in plugstack if line.split()[0] == "required"]


def check_partition_hosts(partitions: Mapping[str, Any], known: Collection[str], where: str) -> None:
    for name, given in partitions.items():
        hosts = expand(partition_definition(name, given, where).hosts) if given is not None else []
        if unknown := [host for host in hosts if host not in known]:
            raise MusterError(
                f"Partition {name} names {fold(unknown)}, which is neither in slurm_compute nor a node of the cluster. "
                f"Add the host, or correct {where}.{did_you_mean(unknown[0], known)}"
            )


def merge(record: Record, asked: Mapping[str, Any], *, pmix: bool, resolves: Callable[[str], bool]) -> Edit:
    """The record with slurm_config's options applied. One that is None leaves its part of the record as it is."""
    changes = {key: asked[key] for key in _PLAIN_OPTIONS if asked.get(key) is not None}
    if "cluster_name" in changes:
        check_cluster_name(changes["cluster_name"], "cluster_name")
    if changes.get("database_address"):
        check_address(changes["database_address"], "database_address")
    for key, recorded, read in (
        ("conf", record.conf, cluster_conf),
        ("cgroup_conf", record.cgroup_conf, Settings.from_yaml),
    ):
        if asked.get(key) is not None:
            base = Settings({} if asked.get("exclusive") else recorded)
            changes[key] = read(asked[key], key).over(base).as_dict()
    if asked.get("topology_conf") is not None:
        changes["topology_conf"] = tuple(
            line.as_dict() for line in lines_from_yaml(asked["topology_conf"], "topology_conf")
        )
    for key, lines in (("plugstack_conf", plugstack_lines), ("shared_gres_conf", shared_gres_lines)):
        if asked.get(key) is not None:
            changes[key] = lines(asked[key], key)
    changes |= _worked_out(asked, record, Settings(changes.get("conf", record.conf)))
    changes["more_files"] = more_files.merged(record, asked)
    confinement = changes.get("confinement", record.confinement)
    if not record.built_with and confinement and changes.get("defaults", record.defaults):
        changes.setdefault("private_tmp", None)
    changes["built_with"] = defaults.paths_and_plugins(
        record.built_with, confinement=confinement, switched=confinement != record.confinement, pmix=pmix
    )
    edit = Edit(replace(record, **changes))
    check_order(record, asked)
    edit = _with_controllers(edit, asked.get("controllers") or [])
    edit = _with_nodes(edit, asked.get("nodes") or {}, resolves)
    edit = _with_partitions(edit, record, asked)
    return replace(edit, record=ordering.in_built_order(with_gpu_types(edit.record, record), record))


def check_order(record: Record, asked: Mapping[str, Any]) -> None:
    """Refuses to let an order that may not be the admin's choose the primary controller or the default partition."""
    lost = asked.get("lost_order") or ()
    if "controllers" in lost:
        ordering.check_controllers(record, [each["name"] for each in asked["controllers"]])
    if "partitions" in lost:
        wanted = {name: partition_definition(name, each, "partitions") for name, each in asked["partitions"].items()}
        ordering.check_default(wanted, asked["defaults"], record)


def _worked_out(asked: Mapping[str, Any], record: Record, conf: Settings) -> dict[str, Any]:
    """The parts of the record that only a run of site.yml gives. One that declares no accounts leaves their needs."""
    needs = decode(Needs, asked["needs"]) if asked.get("needs") else record.needs
    if "AccountingStorageEnforce" in conf:
        needs = replace(needs, enforce=[])
    return {"needs": needs, "barred": tuple(asked.get("barred", record.barred))}


def _with_controllers(edit: Edit, given: Sequence[Mapping[str, Any]]) -> Edit:
    known = edit.record.controllers
    if not given and not known:
        raise MusterError("There is no cluster here. Run this on the first host of slurm_controller, after site.yml.")
    listed = []
    for at, each in enumerate(given):
        same = next((c for c in known if each["name"] == c.name or each.get("hostname") == c.hostname), None)
        if at == 0 and known and same != known[0]:
            raise MusterError(
                f"{each['name']} is now the first controller, but the cluster was built with {known[0].name} first. "
                f"Put {known[0].name} first in slurm_controller, or in slurm_controller_order."
            )
        # A backup that no run has reached has not been shown to share the state folder.
        if hostname := each.get("hostname") or (same and same.hostname):
            address = each.get("address") or each["name"]
            check_address(address, f"The address of {each['name']}")
            listed.append((same, Controller(each["name"], hostname, address)))
        elif at == 0:
            raise MusterError(f"{each['name']} has not been set up. Run site.yml with this host in the run.")
    unlisted = [c for c in known if c not in [same for same, controller in listed]]
    warnings = [f"Controller {c.name} is not in the inventory. It stays in slurm.conf." for c in unlisted if given]
    controllers = (*(controller for same, controller in listed), *unlisted)
    return replace(edit, record=replace(edit.record, controllers=controllers), warnings=edit.warnings + warnings)


def _with_nodes(edit: Edit, given: Mapping[str, Any], resolves: Callable[[str], bool]) -> Edit:
    nodes, failed = dict(edit.record.nodes), {}
    for hostlist, each in given.items():
        for name in expand(hostlist):
            check_name(name, "node", "Give it another.")
            seen, known = node_definition(name, each or {}), nodes.get(name)
            if name in edit.record.removed:
                continue
            as_given = bool((each or {}).get("exclusive"))
            if known and not seen.hardware and not as_given:
                seen = _amended(known, seen, each or {})
            try:
                is_new = (each or {}).get("resolve", True) and (not known or known.address != seen.address)
                if is_new and _needs_address(seen) and not resolves(seen.address):
                    raise MusterError(
                        f"The controller cannot resolve {seen.address}, the address of {name}. "
                        "Add it to DNS or /etc/hosts, or set slurm_address for this host."
                    )
                accept = bool((each or {}).get("accept_hardware"))
                nodes[name] = seen if as_given else reconcile(name, known, seen, accept)
            except MusterError as fault:
                failed[name] = str(fault)
    return replace(edit, record=replace(edit.record, nodes=nodes), failed_nodes=failed)


def _amended(known: NodeDefinition, seen: NodeDefinition, given: Mapping[str, Any]) -> NodeDefinition:
    """The known node with what is given, for a run that has not looked at its hardware."""
    parts = {key: vars(seen)[key] for key in ("address", "gpus", "memory_margin", "gres_conf") if key in given}
    return replace(known, conf=Settings(seen.conf).over(Settings(known.conf)).as_dict(), **parts)


def _needs_address(node: NodeDefinition) -> bool:
    conf = Settings(node.conf)
    return "NodeAddr" not in conf and conf.get("State").upper() not in ("CLOUD", "FUTURE")


def _with_partitions(edit: Edit, old: Record, asked: Mapping[str, Any]) -> Edit:
    record, warnings = edit.record, edit.warnings
    listed = set(expand(asked["listed_nodes"])) if asked.get("listed_nodes") is not None else set(record.nodes)
    if unlisted := record.nodes.keys() - listed:
        fix = "The playbook remove takes a node out, and so does slurm_prune_nodes."
        warnings = [*warnings, f"{fold(unlisted)} left the inventory and stays in Slurm. {fix}"]
    if asked.get("partitions") is None:
        return replace(edit, warnings=warnings)
    check_partition_hosts(asked["partitions"], {*listed, *record.nodes, *record.removed}, "partitions")
    before = partitions_of(old)
    partitions = {} if asked.get("exclusive") or not asked["partitions"] else dict(before)
    for name, given in asked["partitions"].items():
        if given is None:
            partitions.pop(name, None)
            continue
        wanted = partition_definition(name, given, "partitions")
        if name in partitions:
            hosts_given = "hosts" in Settings.from_yaml(given, name, one_line=True)
            base = Settings(partitions[name].conf).without(*(["Nodes"] if hosts_given else []))
            wanted = PartitionDefinition(
                wanted.hosts if hosts_given else partitions[name].hosts, Settings(wanted.conf).over(base).as_dict()
            )
        staying = unlisted.intersection(members_of(before[name], old)) if name in before else set()
        staying -= set(expand(Settings(wanted.conf).get("Nodes")))
        partitions[name] = replace(wanted, hosts=fold([*expand(wanted.hosts), *staying]))
    if not asked["partitions"] and not asked.get("exclusive"):
        partitions = record.partitions
    if asked.get("exclusive"):
        partitions, passed_over = ordering.arranged(partitions, record.defaults, old)
        if passed_over and "partitions" not in (asked.get("lost_order") or ()):
            fix = "Set Default: true in exactly the one that you want."
            warnings = [*warnings, f"{passed_over} does not become the default partition by its place alone. {fix}"]
    return replace(edit, record=replace(record, partitions=partitions), warnings=warnings)
