"""default_resources: what each kind of VM offers to the scheduler."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from ..._core.errors import MusterError
from ..._core.records import dataclass
from .constraints import Constraint, compiled, literal
from .model import Size, Values
from .properties import property_key, value_of

_MODIFIERS = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "divide_floor": operator.floordiv,
}
_BUILT_IN = {"ncpus": "vcpu_count", "pcpus": "pcpu_count", "ngpus": "gpu_count", "nodearray": "nodearray"}


@dataclass(frozen=True)
class Rule:
    select: Constraint
    name: str
    value: Any = None
    source: str = ""  # the key of the value that it copies
    modifier: str = ""
    operand: Any = None

    @classmethod
    def of(cls, given: Any, where: str) -> Rule:
        if not (isinstance(given, Mapping) and isinstance(given.get("name"), str) and "value" in given):
            raise MusterError(f"{where} has {given!r}. Give a name and a value, and optionally select.")
        where, value = f"{where}: {given['name']}", given["value"]
        modifiers = [key for key in given if key not in ("select", "name", "value")]
        operand = _operand(given[modifiers[0]], where) if modifiers else 1
        if modifiers[1:] or not _MODIFIERS.keys() >= set(modifiers) or operand is None:
            raise MusterError(
                f"{where} has {', '.join(f'{key}: {given[key]!r}' for key in modifiers)}. "
                f"Use at most one of {', '.join(_MODIFIERS)}, with a number or a size such as 1g."
            )
        if not operand and modifiers[0].startswith("divide"):
            raise MusterError(f"{where} divides by 0. Give another number.")
        if isinstance(value, str) and value.startswith("`"):
            raise MusterError(f"{where} is {value!r}, which is code. Give node.PROPERTY, with {', '.join(_MODIFIERS)}.")
        source = property_key(value, where) if isinstance(value, str) and value.startswith("node.") else ""
        select = compiled(given.get("select") or {}, where)
        return cls(select, given["name"], _hashable(literal(value, where), where), source, "".join(modifiers), operand)

    def applied_to(self, values: Values) -> Any:
        """Beside a size, a plain number that is added or subtracted is bytes."""
        value = _hashable(value_of(values, self.source), self.source) if self.source else self.value
        if self.modifier and isinstance(value, str):
            # A template's parameter may arrive as text.
            value = _operand(value, self.name)
        if not self.modifier or not isinstance(value, (int, float)):
            return value
        modify = _MODIFIERS[self.modifier]
        if isinstance(value, Size) and self.modifier in ("add", "subtract"):
            return Size.in_bytes(max(modify(value, self.operand), 0), value.unit)
        if isinstance(value, Size) and not isinstance(self.operand, Size):
            return Size.of(max(modify(value.in_own_unit, self.operand), 0), value.unit)
        result = max(modify(value, self.operand), 0)
        return int(result) if float(result).is_integer() else result


def _operand(given: Any, where: str) -> float | None:
    """A number, or a size as in 1g or memory::1g. Anything else is None."""
    value = literal(given, where)
    if isinstance(value, str):
        size = Size.parse(value)
        return float(size) if size is not None and not value.strip()[-1].isalpha() else size
    return value if isinstance(value, (int, float)) and abs(value) < 2**80 else None


def final_names(rules: Sequence[Rule]) -> set[str]:
    """The resources that are for the scheduler, and not a step towards another."""
    return {rule.name for rule in rules} - {
        rule.source.removesuffix(".value") for rule in rules if rule.source != rule.name
    }


def with_resources(properties: Values, own: Any, rules: Sequence[Rule], built_in: bool) -> dict[str, Any]:
    """A VM's properties with its resources.

    A node array's `own` resources come first, then the first rule that selects it, then what is built in.
    """
    usual: dict[str, Any] = {}
    if built_in:
        usual = {name: properties[f"node.{source}"] for name, source in _BUILT_IN.items()}
        usual |= {f"mem{unit}b".replace("bb", "b"): Size.in_bytes(properties["node.memory"], unit) for unit in "bkmgt"}
    where = f"The node array {properties['node.nodearray']}"
    given = own.items() if isinstance(own, Mapping) else ()
    settled = {str(name): _hashable(literal(value, where), where) for name, value in given}
    values = {**properties, **usual, **settled}
    for rule in rules:
        if rule.name not in settled and rule.select(values) and (value := rule.applied_to(values)) is not None:
            values[rule.name] = settled[rule.name] = value
    return values


def _hashable(value: Any, where: str) -> Any:
    if isinstance(value, dict):
        raise MusterError(f"{where} has the resource value {value!r}. Give a number, text, true, false or a list.")
    return tuple(map(str, value)) if isinstance(value, list) else value
