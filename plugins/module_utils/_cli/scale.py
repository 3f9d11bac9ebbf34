"""muster scale: its commands and flags, which are those of CycleCloud's azge and azpbs."""

from __future__ import annotations

import argparse
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from .._core.errors import MusterError

WAKE_PATH = Path("/run/muster-autoscale/wake")
_HOOKS = ("resume", "suspend", "resume_fail")
# Each command's groups of flags, and what it does.
_COMMANDS = {
    "autoscale": ("table", "run one cycle"),
    "demand": ("table jobs", "show what a cycle would do, and why"),
    "buckets": ("table constraint", "list the kinds of VM, and how many more of each may start"),
    "limits": ("table", "list every limit of each bucket"),
    "nodes": ("table constraint", "list the VMs and the scheduler's nodes"),
    "jobs": ("", "print the queued jobs as the autoscaler understands them"),
    "scheduler_nodes": ("", "print the scheduler's nodes"),
    "jobs_and_nodes": ("", "print both from one look"),
    "analyze": ("analyze", "say why a job gets no node"),
    "validate": ("", "check the settings against the scheduler and CycleCloud"),
    "queues": ("", "list Grid Engine's queues with their host groups and hosts"),
    "complexes": ("complexes", "list Grid Engine's relevant complexes"),
    "support_archive": ("archive", "pack the settings and what the autoscaler sees, without secrets"),
    "shell": ("", "open a Python prompt on the plan"),
    "join_nodes": ("nodes rejoin", "add VMs to the scheduler"),
    "join_cluster": ("nodes", "add VMs to the scheduler, also removed ones"),
    "drain_node": ("nodes force", "let nodes take no new job"),
    "offline": ("nodes comment", "let nodes take no new job"),
    "online": ("nodes comment", "let nodes take jobs again"),
    "remove_nodes": ("nodes force permanent", "take nodes out of the scheduler, and leave their VMs"),
    "delete_nodes": ("nodes force", "take nodes out of the scheduler, and shut their VMs down"),
    "serve": ("", "hand the munge key to new VMs, as its service does"),
}


def _listed(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


_SWITCH, _LIST = {"action": "store_true"}, {"type": _listed, "default": [], "metavar": "A,B"}
_FLAGS: dict[str, dict[str, Any]] = {
    "table": {
        "-o --output-columns": {**_LIST, "help": "each of x, *x (free), /x (free/total), alias@x, x[:8], x:default"},
        "-F --output-format": {"choices": ("table", "table_headerless", "json")},
        "-l --long": {**_SWITCH, "help": "leave out the slices"},
    },
    "jobs": {"-j --jobs": {"help": "ignored, as azge does"}},
    "constraint": {"-C --constraint-expr": {"default": "[]", "help": 'JSON such as {"ncpus": 2}, or key=v1,v2'}},
    "analyze": {"-j --job-id": {"required": True}, "-w --wide -l --long": {**_SWITCH, "help": "no line is cut anyway"}},
    "complexes": {"-a --include-irrelevant": _SWITCH},
    "archive": {"-a --archive": {"type": Path}},
    "nodes": {
        "-H --hostnames --hostname": {**_LIST, "help": "* is every managed node"},
        "-N --node-names --nodenames": {**_LIST, "help": "as CycleCloud has them"},
    },
    "force": {"--force": {**_SWITCH, "help": "end the jobs of a node that is being taken out"}},
    "permanent": {"--permanent": {**_SWITCH, "help": "every removal is remembered anyway"}},
    "rejoin": {"--include-permanent": {**_SWITCH, "help": "also nodes that were removed"}},
    "comment": {"-C --comment": {}},
}


def add_to(commands: Any) -> None:
    meaning = "start and stop CycleCloud nodes for the queue, and show why"
    own = commands.add_parser("scale", help=meaning, description=meaning).add_subparsers(
        required=True, metavar="COMMAND"
    )
    for name, (groups, meaning) in _COMMANDS.items():
        parser = own.add_parser(name, help=meaning, description=meaning)
        parser.set_defaults(run=_run, command=name)
        parser.add_argument("-c", "--config", type=Path, help="an autoscale.json, by default the role's")
        parser.add_argument("--scheduler", choices=("slurm", "pbs", "gridengine"), help="if the file does not say")
        for flags, options in (each for group in groups.split() for each in _FLAGS[group].items()):
            parser.add_argument(*flags.split(), **options)
    for name in _HOOKS:
        parser = own.add_parser(name, help="for slurmctld: have a cycle start now")
        parser.set_defaults(run=_wake)
        parser.add_argument("nodes", nargs="*")
    _add_initconfig(own.add_parser("initconfig", help="print an autoscale.json"))


def _run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    from .scale_commands import Commands

    return Commands(given, out, err).run()


def _wake(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    """Has a cycle start now, since SlurmUser has no credential to run one. On a backup controller it does nothing."""
    with suppress(FileNotFoundError):
        WAKE_PATH.touch()


def _add_initconfig(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_initconfig)
    for flag in ("--cluster-name", "--username", "--url"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--password", help="other users can see this in ps: better write it into the file")
    for flag in ("--log-config", "--lock-file"):
        parser.add_argument(flag)
    parser.add_argument("--idle-timeout", type=int, default=300)
    parser.add_argument("--boot-timeout", type=int, default=1800)
    parser.add_argument("--scheduler", choices=("slurm", "pbs", "gridengine"))
    parser.add_argument("--disable-default-resources", action="store_true")
    for flag in ("--default-resource", "--default-hostgroups"):
        parser.add_argument(flag, type=json.loads, action="append", default=[], metavar="JSON")
    parser.add_argument("--disable-pgs-for-pe", action="append", default=[], metavar="PE")
    parser.add_argument("--hostgroup-constraint", action="append", default=[], metavar="@GROUP=JSON")
    parser.add_argument("--relevant-complexes", type=_listed, metavar="A,B")
    for flag in ("--ignore-queues", "--read-only-resources"):
        parser.add_argument(flag, type=_listed, metavar="A,B")


def _initconfig(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    from .._families.autoscale.settings import Settings

    try:
        pairs = (each.split("=", 1) for each in given.hostgroup_constraint)
        hostgroups = {name: {"constraints": json.loads(text)} for name, text in pairs}
    except ValueError:
        raise MusterError('--hostgroup-constraint is to be as in @mpi={"node.nodearray": "hpc"}.') from None
    sections: dict[str, dict[str, Any]] = {
        "gridengine": {
            "relevant_complexes": given.relevant_complexes,
            "default_hostgroups": given.default_hostgroups,
            "hostgroups": hostgroups,
            "pes": {name: {"requires_placement_groups": False} for name in given.disable_pgs_for_pe},
        },
        "pbspro": {"ignore_queues": given.ignore_queues, "read_only_resources": given.read_only_resources},
        "logging": {"config_file": given.log_config},
        "muster": {"scheduler": given.scheduler},
    }
    plain = ("cluster_name", "username", "password", "url", "lock_file", "idle_timeout", "boot_timeout")
    config = {
        **{key: vars(given)[key] for key in (*plain, "disable_default_resources")},
        "verify_certificates": True,
        "default_resources": given.default_resource,
        **{name: own for name, each in sections.items() if (own := {key: v for key, v in each.items() if v})},
    }
    Settings.of(config, "The configuration")
    out.write(json.dumps(config, indent=2) + "\n")
