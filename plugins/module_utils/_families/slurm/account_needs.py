"""What Slurm needs so that declared limits, shares and QOS take effect, and the declarations that stay void."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from ..._core.errors import some_of
from ..._drivers.slurm import limits
from . import budgets
from .account_tree import Key, Tree, Values
from .record import Needs

DEFAULT_QOS = "normal"
_OUTRANKS_PARTITION = "partitiontimelimit"
# The weight without which each setting orders nothing.
_ASSOCIATION_WEIGHTS = {"Fairshare": "PriorityWeightFairshare", "Priority": "PriorityWeightAssoc"}
_QOS_WEIGHTS = {"Priority": "PriorityWeightQOS"}
_ACCRUING = "PriorityWeightAge"
# Slurm tracks the others by itself.
_OPTIONAL_RESOURCES = ("gres/", "license/", "bb/", "fs/", "ic/")


def needs_of(tree: Tree) -> Needs:
    declared = list(_declarations(tree))
    grants_qos = any("QOS" in values for values in tree.associations.values())
    amounts = (value for whose, key, value, weight in declared if "TRES" in key)
    resources = {name for each in amounts for name in limits.amounts(each) if name.startswith(_OPTIONAL_RESOURCES)}
    return Needs(
        enforce=["associations", "limits", *(["qos"] if grants_qos else []), "safe"] if tree.associations else [],
        weights=sorted({weight for whose, key, value, weight in declared if weight}),
        resources=sorted(resources),
        preemption=bool(preempted_qos(tree)),
    )


def preempted_qos(tree: Tree) -> set[str]:
    return {name for values in tree.qos.values() for name in values.get("Preempt", "").split(",") if name}


def allowed_qos(tree: Tree, key: Key) -> set[str]:
    """An association that names none has its account's, and an account its parent's."""
    above = [(account, "") for account in tree.lineage(key[0])]
    listed = next(filter(None, (tree.associations.get(each, {}).get("QOS") for each in (key, *above))), DEFAULT_QOS)
    return set(listed.split(","))


def as_meant(wanted: Tree, found: Tree, granted: Tree, partitions: Mapping[str, Mapping[str, str]]) -> Tree:
    """The declared tree, with the settings without which some of it would do nothing.

    `partitions` have their keys in lower case.
    """
    by_hand = {
        key: {"QOS": values["QOS"]}
        for key, values in found.associations.items()
        if values.get("QOS") and values["QOS"] != granted.associations.get(key, {}).get("QOS")
    }
    associations = {key: {**by_hand.get(key, {}), **wanted.associations.get(key, {})} for key in by_hand}
    # Parents come first, so that a child sees what they have been given.
    merged = replace(wanted, associations={**wanted.associations, **associations})
    meant = dict(wanted.associations)
    for key, values in wanted.associations.items():
        default, allowed = values.get("DefaultQOS"), allowed_qos(merged, key)
        if default and default not in allowed and "QOS" not in merged.associations[key]:
            meant[key] = merged.associations[key] = {**values, "QOS": ",".join(sorted({*allowed, default}))}
    qos = dict(wanted.qos)
    for name in _longer_than_partitions(wanted, partitions):
        qos[name] = {"Flags": _OUTRANKS_PARTITION, **qos[name]}
    return replace(wanted, associations=meant, qos=qos)


def void_declarations(tree: Tree, config: Mapping[str, str], partitions: Mapping[str, Mapping[str, str]]) -> list[str]:
    """`config` is what slurmctld runs on, with its keys in lower case."""
    by_cause: dict[str, list[str]] = {}
    for whose, key, value, weight in _declarations(tree):
        if cause := _why_void(key, value, weight, config):
            by_cause.setdefault(cause, []).append(f"{key} of {whose}")
    warnings = [f"{some_of(names, 5)} does nothing, since {cause}" for cause, names in by_cause.items()]
    for name in _longer_than_partitions(tree, partitions):
        if _OUTRANKS_PARTITION not in tree.qos[name].get("Flags", _OUTRANKS_PARTITION):
            warnings.append(
                f"MaxWall of the QOS {name} is above the partitions' MaxTime, so no job gets that time. "
                "Add PartitionTimeLimit to its Flags."
            )
    return warnings


def _declarations(tree: Tree) -> Iterator[tuple[str, str, str, str]]:
    """Each one's owner, key and value, and the priority weight that it needs, if any."""
    owners: list[tuple[str, Values, Mapping[str, str]]] = [
        *((f"the QOS {name}", values, _QOS_WEIGHTS) for name, values in tree.qos.items()),
        *(
            (f"{user} in {account}" if user else account, values, _ASSOCIATION_WEIGHTS)
            for (account, user), values in tree.associations.items()
        ),
    ]
    for whose, values, weights in owners:
        for key, value in values.items():
            yield whose, key, value, _ACCRUING if "Accrue" in key else weights.get(key, "")


def _why_void(key: str, value: str, weight: str, config: Mapping[str, str]) -> str:
    enforced = budgets.enforced(config.get("accountingstorageenforce", ""))
    needed = "qos" if key == "QOS" else "limits" if key.startswith(("Grp", "Max", "Min")) else ""
    if needed and needed not in enforced:
        return f"AccountingStorageEnforce lacks {needed}. Add it in slurm_conf, or drop that setting."
    if weight and not config.get("prioritytype", "").endswith("multifactor"):
        return "PriorityType is not priority/multifactor. Drop that from slurm_conf."
    if weight and config.get(weight.lower(), "0") == "0":
        return f"{weight} is 0. Give it a weight in slurm_conf."
    if key in ("Preempt", "PreemptMode", "GraceTime"):
        return _why_no_preemption(key, value, config)
    return ""


def _why_no_preemption(key: str, value: str, config: Mapping[str, str]) -> str:
    kind, mode = config.get("preempttype", ""), config.get("preemptmode", "off").lower()
    if not kind.endswith("qos") or mode == "off":
        return "no QOS preempts another. That needs a Preempt, and no other PreemptType or PreemptMode in slurm_conf."
    if key == "PreemptMode" and "suspend" in value and "gang" not in mode:
        return "the cluster's PreemptMode lacks GANG. Set it to REQUEUE,GANG in slurm_conf."
    return ""


def _longer_than_partitions(tree: Tree, partitions: Mapping[str, Mapping[str, str]]) -> Collection[str]:
    """The QOS whose MaxWall is above every MaxTime. One that jobs get without asking must not lift that limit."""
    times = [limits.minutes_or_none(each.get("maxtime", "")) for each in partitions.values()]
    longest = max(filter(None, times), default=None)
    unasked = {DEFAULT_QOS, *(values.get("DefaultQOS") for values in tree.associations.values())}
    unasked |= {each.get("qos", "").lower() for each in partitions.values()}
    return [
        name
        for name, values in tree.qos.items()
        if longest and name not in unasked and (limits.minutes_or_none(values.get("MaxWall", "")) or 0) > longest
    ]
