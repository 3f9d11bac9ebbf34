"""muster scale: its commands and flags, which are those of CycleCloud's azge, azpbs and azslurm."""

from __future__ import annotations

import argparse
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, TextIO

from .._core.errors import MusterError
from .._core.version import VERSION

WAKE_PATH = Path("/run/muster-autoscale/wake")
# Commands of the other autoscalers, and what takes their place.
_ELSEWHERE = {
    "scale": "Run site.yml, which writes the node arrays into slurm.conf and checks that no job is hurt.",
    "cost": "`muster history usage` has the CPU and GPU hours of each user and account, and Azure has the prices.",
    "refresh_autocomplete": "Muster keeps no cache of names, so there is nothing to refresh.",
}
TABLES = ("autoscale", "demand", "nodes", "create_nodes", "buckets", "limits")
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
    "shell": ("shell", "open a Python prompt on the plan, or run a script on it"),
    "config": ("", "print the settings with their includes, without secrets"),
    "connect": ("", "check that CycleCloud takes the login"),
    "debug_cluster_status": ("status", "print CycleCloud's own status of the cluster, without secrets"),
    "default_output_columns": ("columns", "print the columns that tables have"),
    "validate_constraint": ("constraint", "check constraints, and print them as JSON"),
    "retry_failed_nodes": ("", "have CycleCloud try its failed nodes again"),
    "create_nodes": ("table constraint create", "start VMs for PBS or Grid Engine that no job has asked for"),
    "restart_nodes": ("nodes timeout", "drain nodes, restart the empty ones, and let them take jobs again"),
    "reimage_nodes": ("nodes timeout", "drain nodes, reimage the empty ones, and let them take jobs again"),
    "restart": ("list timeout", "restart_nodes, for a host list of Slurm's"),
    "reimage": ("list timeout", "reimage_nodes, for a host list of Slurm's"),
    "resume": ("hook resume", "power Slurm's nodes up"),
    "wait_for_resume": ("list timeout", "wait until Slurm's nodes are up"),
    "suspend": ("hook", "drain Slurm's nodes, and power each down once it is empty"),
    "resume_fail": ("hook", "the same as suspend"),
    "return_to_idle": ("zombies", "let Slurm's nodes that failed to boot be tried again now"),
    "keep_alive": ("list keep", "keep Slurm's nodes up when they are idle"),
    "partitions": ("partitions", "print the lines of slurm.conf that the node arrays give"),
    "topology": ("topology", "print a topology.conf with a switch for each placement group"),
    "accounting_info": ("accounting", "print the VM of a node of Slurm's as JSON"),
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


def _positive(text: str) -> int:
    if not (text.isascii() and text.isdigit() and 0 < int(text[:10]) < 10**9):
        raise argparse.ArgumentTypeError(f"{text!r} is no whole number from 1 up.")
    return int(text)


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return found
    raise argparse.ArgumentTypeError('give a JSON object such as {"key": "value"}.')


_NODE_LIST = {"metavar": "HOSTLIST", "help": "such as hpc-[1-4]; * is every cloud node"}
_OBJECT = {"type": _json_object, "default": {}, "metavar": "JSON"}
_SWITCH, _LIST = {"action": "store_true"}, {"type": _listed, "default": [], "metavar": "A,B"}
_FLAGS: dict[str, dict[str, Any]] = {
    "table": {
        "-o --output-columns": {**_LIST, "help": "each of x, *x (free), /x (free/total), alias@x, x[:8], x:default"},
        "-F --output-format": {"choices": ("table", "table_headerless", "json")},
        "-l --long": {**_SWITCH, "help": "leave out the slices"},
    },
    "jobs": {"-j --jobs": {"help": "ignored, as azge does"}},
    "constraint": {
        "-C --constraint-expr": {"action": "append", "default": [], "help": 'JSON such as {"ncpus": 2}, or key=v1,v2'}
    },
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
    "shell": {"-s --script": {"type": Path}, "rest": {"nargs": argparse.REMAINDER, "help": "the script's shell_args"}},
    "status": {"--nodes": {**_SWITCH, "help": "with each node"}},
    "columns": {"-d --command": {"dest": "table", "choices": TABLES}},
    "create": {
        "-n --nodes": {"type": _positive, "help": "how many VMs (default 1)"},
        "-s --slots": {"type": _positive, "help": "or how many tasks, each with the amounts of -C"},
        "-a --nodearray": {},
        "-v --vm-size": {},
        "-p --placement-group": {"default": ""},
        "-k --keep-alive": {**_SWITCH, "help": "never stop them, until KeepAlive is lifted in CycleCloud"},
        "--name-format": {"help": "such as big-%%d"},
        "-S --software-configuration": {**_OBJECT, "help": "is added to each node's configuration"},
        "-O --node-attribute-overrides": {**_OBJECT, "help": "other fields of each node"},
        "-x --exclusive": {**_SWITCH, "help": "a VM for each task"},
        "-X --exclusive-task": {**_SWITCH, "help": "tasks share VMs, as they do anyway"},
        "-t --strategy": {"choices": ("pack", "scatter"), "help": "scatter is a VM for each task"},
        "-d --dry-run": _SWITCH,
    },
    "timeout": {"--timeout": {"type": _positive, "metavar": "SECONDS", "help": "the longest wait for the boot"}},
    "list": {"-n --node-list": {**_NODE_LIST, "required": True}},
    "hook": {"-n --node-list": _NODE_LIST, "from_slurmctld": {"nargs": "*", "help": argparse.SUPPRESS}},
    "resume": {"--no-wait": {**_SWITCH, "help": "it never waits: wait_for_resume does"}},
    "zombies": {"--terminate-zombie-nodes": {**_SWITCH, "help": "each cycle stops such VMs anyway"}},
    "keep": {
        "-r --remove": {**_SWITCH, "help": "let them be powered down again"},
        "-s --set": {**_SWITCH, "help": "keep these in place of those that were kept by hand"},
    },
    "partitions": {"--allow-empty": {**_SWITCH, "help": "ignored, as azslurm does"}},
    "topology": {
        "-p --partition": {"help": "only its nodes"},
        "-o --output": {"type": Path},
        "-v --use_vmss": {**_SWITCH, "help": "the default"},
        "-t --tree": {**_SWITCH, "help": "the default"},
        "-f --use_fabric_manager -n --use_nvlink_domain -b --block": {
            **_SWITCH,
            "dest": "by_hardware",
            "help": "refused",
        },
        "-s --block_size": {"dest": "by_hardware", "metavar": "N", "help": "refused"},
    },
    "accounting": {"--node-name": {"required": True}},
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
    for name in _ELSEWHERE:
        # With no prefix for flags, the original's flags are taken as words.
        parser = own.add_parser(name, add_help=False, prefix_chars="\0")
        parser.set_defaults(run=_refer, command=name)
        parser.add_argument("rest", nargs="*")
    parser = own.add_parser("version", help="print Muster's version")
    parser.set_defaults(run=_version)
    parser.add_argument("-c", "--config", help=argparse.SUPPRESS)
    _add_initconfig(own.add_parser("initconfig", help="print an autoscale.json"))


def _run(given: argparse.Namespace, out: TextIO, err: TextIO) -> int:
    if "from_slurmctld" in given and given.node_list is None:
        if not given.from_slurmctld:
            raise MusterError("No node is selected, and that never means all. Give --node-list.")
        if err.isatty():
            err.write("Without --node-list this is slurmctld's hook, which only starts a cycle.\n")
        # SlurmUser has no credential to run a cycle. Where no autoscaler is set up, nothing happens.
        with suppress(FileNotFoundError):
            WAKE_PATH.touch()
        return 0
    from .scale_commands import Commands
    from .scale_slurm import SlurmCommands

    return (SlurmCommands if given.command in SlurmCommands.NAMES else Commands)(given, out, err).run()


def _refer(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    raise MusterError(f"Muster has no {given.command}. {_ELSEWHERE[given.command]}")


def _version(given: argparse.Namespace, out: TextIO, err: TextIO) -> None:
    out.write(f"muster {VERSION}\n")


_OF_AZSLURM = ("config_dir", "accounting_subscription_id", "cost_cache_root", "azslurmd_sleep_time")


def _add_initconfig(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(run=_initconfig)
    for flag in ("--cluster-name", "--username", "--url"):
        parser.add_argument(flag, required=True)
    parser.add_argument("--password", help="other users can see this in ps: better write it into the file")
    for flag in ("--log-config", "--lock-file"):
        parser.add_argument(flag)
    for flag in _OF_AZSLURM:
        parser.add_argument(f"--{flag.replace('_', '-')}", help="azslurm's; it only says that the scheduler is Slurm")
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
        "muster": {"scheduler": given.scheduler or (any(vars(given)[key] for key in _OF_AZSLURM) and "slurm")},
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
