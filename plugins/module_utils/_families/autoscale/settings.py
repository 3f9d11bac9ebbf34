"""autoscale.json, as CycleCloud's own autoscalers read it and as the role writes it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import field
from pathlib import Path
from typing import Any

from ..._core import typed
from ..._core.codec import Format
from ..._core.errors import MusterError
from ..._core.records import dataclass
from ..._drivers.cyclecloud.connection import Connection
from ..._engine.cloud.naming import HostnameRules
from .constraints import Constraint, compiled
from .resources import Rule, final_names

FOLDER = Path("/etc/muster/autoscale")
CONFIG_PATH = FOLDER / "autoscale.json"
# Most keys are Microsoft's and admins edit them, so `Settings` checks the file, in which the version is optional.
SETTINGS_FORMAT = Format(dict[str, Any])
LOGIN_PATH = FOLDER / "login.json"
SCHEDULERS = {"slurm": "slurm", "pbs": "pbspro", "gridengine": "gridengine"}  # to the key of its section
_MOST_BYTES, _MOST_INCLUDES = 2**20, 20
# The keys that are honoured, with their types. * stands for any name.
_KEYS: dict[str, Any] = {
    **dict.fromkeys(("url", "username", "password", "cluster_name", "lock_file"), str),
    **dict.fromkeys(("verify_certificates", "read_only", "disable_default_resources"), bool),
    **dict.fromkeys(("idle_timeout", "boot_timeout"), (int, float, dict)),
    **dict.fromkeys(("valid_hostnames", "output_columns"), (str, list)),
    "format": int,
    "output-columns": {"*": list},
    "default_resources": list,
    "nodearrays": {
        "*": {"placement_groups": list, "generated_placement_group_buffer": int, "max_placement_groups": int}
    },
    "pbspro": {"read_only_resources": list, "ignore_queues": list, "ignore_onprem": bool, "ignore_hostnames_re": str},
    "gridengine": {
        "relevant_complexes": list,
        "pes": {"*": {"requires_placement_groups": bool}},
        "hostgroups": {"*": {"constraints": (list, dict)}},
        "default_hostgroups": list,
        "idle_timeout": (int, float, dict),
    },
    "muster": {
        **dict.fromkeys(("scheduler", "ca_path", "node_config"), str),
        **dict.fromkeys(("capacity_backoff", "port"), int),
        **dict.fromkeys(("location", "node"), dict),
        "nodearrays": list,
    },
}
# The keys of Microsoft's autoscalers that have no effect, with the reason.
_IDLE_KEYS = {
    "logging": "the log is in journalctl -u muster-autoscale",
    "nodehistorydb": "Muster keeps its own timers",
    "config_dir": "site.yml writes Slurm's configuration",
    "azslurmd": "autoscale_interval sets the pause between cycles",
    "accounting": "Muster asks Azure for no costs",
    "cost": "Muster asks Azure for no costs",
}
_ONLY_IN_AZSLURM = ("azslurmd", "config_dir")
_SLURM_RESOURCES = ("slurm_gpus", "slurm_memory")
_KINDS = {str: "text", bool: "true or false", int: "a whole number", list: "a list", dict: "an object"}


@dataclass(frozen=True)
class Settings:
    given: Mapping[str, Any] = field(repr=False)
    warnings: tuple[str, ...]
    rules: tuple[Rule, ...]
    hostnames: HostnameRules
    hostgroup_constraints: dict[str, Constraint]
    default_hostgroups: list[tuple[Constraint, list[str]]]

    @classmethod
    def load(cls, path: Path) -> Settings:
        return cls.of(_read(path, []), str(path))

    @classmethod
    def of(cls, given: Mapping[str, Any], where: str) -> Settings:
        version, given = SETTINGS_FORMAT.version, _as_meant(given, _KEYS)
        if given.get("format", version) != version:
            raise MusterError(f"{where} has format {given['format']}, and this release reads {version}. Run site.yml.")
        idle = {key: _IDLE_KEYS.get(key, "Muster knows no such key") for key in _unknown(given, _KEYS, where, "")}
        rules = tuple(Rule.of(each, f"{where}: default_resources") for each in given.get("default_resources") or [])
        idle.update(_not_for_its_scheduler(given, rules))
        warnings = [f"{where} has {key}, which has no effect: {why}." for key, why in idle.items()]
        if given.get("verify_certificates") is False:
            warnings.append(f"{where} leaves CycleCloud's certificate unverified. Set verify_certificates to true.")
        engine = given.get("gridengine") or {}
        settings = cls(
            given,
            tuple(warnings),
            rules,
            HostnameRules.of(given.get("valid_hostnames")),
            {
                f"@{name.lstrip('@')}": compiled((each or {}).get("constraints") or {}, f"{where}: host group {name}")
                for name, each in (engine.get("hostgroups") or {}).items()
            },
            [_default_hostgroups(each, where) for each in engine.get("default_hostgroups") or []],
        )
        for key in ("idle_timeout", "boot_timeout"):
            for seconds in settings._timeouts(key).values():
                if type(seconds) not in (int, float) or not 0 <= seconds < 2**31:
                    raise MusterError(f"{where} has the {key} {seconds!r}. Give seconds, from 0 up.")
        settings.ignores("")
        return settings

    def get(self, *keys: str, default: Any = None) -> Any:
        found: Any = self.given
        for key in keys:
            found = (found or {}).get(key)
        return default if found is None else found

    def timeout(self, key: str, nodearray: str) -> float:
        seconds = self._timeouts(key)
        return float(seconds.get(nodearray, seconds.get("default", 300 if key == "idle_timeout" else 1800)))

    def nodearrays_named(self) -> set[str]:
        timed = (name for key in ("idle_timeout", "boot_timeout") for name in self._timeouts(key))
        return {*timed, *self.get("nodearrays", default={}), *self.get("muster", "nodearrays", default=[])}

    def ignores(self, hostname: str) -> bool:
        pattern = self.get("pbspro", "ignore_hostnames_re")
        try:
            return bool(pattern and re.match(pattern, hostname))
        except re.error as error:
            raise MusterError(f"ignore_hostnames_re is {pattern!r}, which is no regular expression: {error}.") from None

    @property
    def capacity_backoff(self) -> float:
        return float(self.get("muster", "capacity_backoff", default=300))

    @property
    def scheduler(self) -> str:
        """The scheduler that the file is for, or empty text if it does not say."""
        return _scheduler_of(self.given, self.rules)

    def connection(self) -> Connection:
        options = {
            **{key: self.get(key) for key in ("url", "username", "password")},
            **{key: self.get("muster", key) for key in ("ca_path", "node_config")},
            "cluster": self.get("cluster_name"),
            "validate_certs": self.get("verify_certificates", default=True),
            # The next cycle is the further retry.
            "retries": 2,
        }
        return Connection.resolve(options, {})

    def _timeouts(self, key: str) -> dict[str, Any]:
        seconds = self.get(key, default=self.get("gridengine", key, default={}))
        return seconds if isinstance(seconds, dict) else {"default": seconds}


def merged(base: Any, over: Any) -> Any:
    if isinstance(base, dict) and isinstance(over, dict):
        return {**base, **{key: merged(base.get(key), value) for key, value in over.items()}}
    return [*base, *over] if isinstance(base, list) and isinstance(over, list) else over


def _scheduler_of(given: Mapping[str, Any], rules: Sequence[Rule]) -> str:
    named = [name for name, section in SCHEDULERS.items() if section in given]
    if given.keys() & _ONLY_IN_AZSLURM or any(rule.name in _SLURM_RESOURCES for rule in rules):
        named.append("slurm")
    return str((given.get("muster") or {}).get("scheduler") or next(iter(named), ""))


def _not_for_its_scheduler(given: Mapping[str, Any], rules: Sequence[Rule]) -> Iterator[tuple[str, str]]:
    """The keys that would have an effect under another scheduler, each with the reason."""
    scheduler = _scheduler_of(given, rules)
    for name in ("pbs", "gridengine"):
        if given.get(SCHEDULERS[name]) and name != scheduler:
            yield SCHEDULERS[name], f"the scheduler is {scheduler}"
    if scheduler == "slurm":
        for name, own in (given.get("nodearrays") or {}).items():
            for key in sorted((own or {}).keys() & {"placement_groups", "generated_placement_group_buffer"}):
                yield f"nodearrays.{name}.{key}", "under Slurm, slurm.hpc gives an array its one placement group"
        for name in sorted(final_names(rules) - {*_SLURM_RESOURCES}):
            yield f"the default resource {name}", f"Slurm's nodes take only {' and '.join(_SLURM_RESOURCES)}"


def _read(path: Path, read: list[Path]) -> dict[str, Any]:
    read.append(path)
    if len(read) > _MOST_INCLUDES:
        raise MusterError(f"{read[0]} includes over {_MOST_INCLUDES} files, or itself. Include fewer.")
    try:
        with path.open("rb") as stream:
            content = stream.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise MusterError(f"{path} is over {_MOST_BYTES} bytes. Give an autoscale.json.")
        given = json.loads(content)
    except FileNotFoundError:
        raise MusterError(f"There is no {path}. Run site.yml with this host in autoscale, or give --config.") from None
    except json.JSONDecodeError as error:
        raise MusterError(f"{path} is not JSON, which has no comments or trailing commas: {error}.") from None
    except (UnicodeError, RecursionError):
        raise MusterError(f"{path} is not JSON in UTF-8, or is nested too deep. Correct it.") from None
    included = (given.pop("include", None) or []) if isinstance(given, dict) else None
    if not isinstance(included, list):
        raise MusterError(f"{path} is to hold one JSON object, in which include is a list of files. Correct it.")
    for name in included:
        given = merged(given, _read(path.parent / str(name), read))
    return dict(given)


def _as_meant(value: Any, kind: Any) -> Any:
    """`kind` is as in _KEYS."""
    if isinstance(value, dict) and isinstance(kind, dict):
        return {key: _as_meant(each, kind.get(key, kind.get("*"))) for key, each in value.items()}
    kinds = kind if isinstance(kind, tuple) else (kind,)
    if int in kinds:
        return _as_meant(value, {"*": int}) if isinstance(value, dict) else typed.as_number(value)
    if kind is list and isinstance(value, str) and not value.lstrip().startswith(("[", "- ")):
        return typed.as_list(value)
    return typed.as_switch(value) if kind is bool else value


def _unknown(given: Mapping[str, Any], known: Mapping[str, Any], where: str, prefix: str) -> Iterator[str]:
    """The keys that Muster does not honour.

    Raises where a known key has the wrong type. A value is never shown, since it may be the password.
    """
    for key, value in given.items():
        kind = known.get(key, known.get("*"))
        kinds = (dict,) if isinstance(kind, dict) else kind if isinstance(kind, tuple) else (kind,)
        if kind is None:
            yield f"{prefix}{key}"
        elif value is not None and type(value) not in kinds:
            raise MusterError(f"{where}: {prefix}{key} is to be {_KINDS[kinds[0]]}. Correct it.")
        elif isinstance(kind, dict):
            yield from _unknown(value or {}, kind, where, f"{prefix}{key}.")


def _default_hostgroups(given: Any, where: str) -> tuple[Constraint, list[str]]:
    groups = given.get("hostgroups") if isinstance(given, dict) else None
    if not isinstance(groups, (str, list)):
        raise MusterError(f"{where}: default_hostgroups has {given!r}. Give select and hostgroups.")
    return compiled(given.get("select") or {}, f"{where}: default_hostgroups"), group_names(groups)


def group_names(given: Any) -> list[str]:
    return [
        f"@{name}"
        for name in re.findall(r"[\w.-]+", " ".join(map(str, given)) if isinstance(given, list) else str(given))
    ]
