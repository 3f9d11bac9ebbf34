"""Each host's variables from Ansible, with their templates worked out once for all the hosts that share them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._core.errors import MusterError
from ..module_utils._engine.inventory import HostVariables

MAX_NESTING = 32
Templater = Callable[[Any, Mapping[str, Any]], Any]
_TEMPLATE = re.compile(r"\{[{%#]")
# Through these a template can read a variable that it does not name. The lookups that are let through cannot.
_READS_ANY_VARIABLE = re.compile(
    r"""\bvars\b|\{%[-+]?\s*(?:include|import|from|extends)\b"""
    r"""|\b(?:lookup|query|q)\s*\((?!\s*['"](?:ansible\.builtin\.)?(?:file|env|fileglob)['"])"""
)


class AllVariables:
    def __init__(self, load: Callable[[str], Mapping[str, Any]], template: Templater) -> None:
        self._load, self._template = load, template
        self._hosts: dict[str, HostVariables] = {}
        # Both go by the ids of raw values, and keep those values so that no other object gets their ids.
        self._words: dict[int, tuple[Any, frozenset[str] | None]] = {}
        self._values: dict[object, tuple[object, Any]] = {}

    def of(self, name: str) -> HostVariables:
        if name not in self._hosts:
            self._hosts[name] = _Templated(name, self._load(name), self)
        return self._hosts[name]

    def work_out(self, variable: str, raw: Mapping[str, Any], where: str) -> Any:
        sources = self._sources(variable, raw)
        if sources is None:
            return plain(self._template(raw[variable], raw), where)
        key = tuple((name, id(value)) for name, value in sources.items())
        if key not in self._values:
            has_template = self._words_in(raw[variable]) != frozenset()
            value = self._template(raw[variable], raw) if has_template else raw[variable]
            self._values[key] = (sources, plain(value, where))
        return self._values[key][1]

    def _sources(self, variable: str, raw: Mapping[str, Any]) -> dict[str, Any] | None:
        """The raw values that this one can depend on, itself among them. None if that cannot be told."""
        names = [variable]
        for name in names:
            # These two lead to the same values from every host, and are as large as the inventory.
            words = frozenset() if name in ("hostvars", "groups") and name != variable else self._words_in(raw[name])
            if words is None:
                return None
            names += sorted(word for word in words if word in raw and word not in names)
        return {name: raw[name] for name in names if name != "hostvars"}

    def _words_in(self, value: Any) -> frozenset[str] | None:
        """Every word of its templates, any of which may be a variable."""
        if id(value) not in self._words:
            templates = " ".join(text for text in _texts(value) if _TEMPLATE.search(text))
            words = frozenset(re.findall(r"\{|[A-Za-z_]\w*", templates))
            self._words[id(value)] = (value, None if _READS_ANY_VARIABLE.search(templates) else words)
        return self._words[id(value)][1]


class _Templated(HostVariables):
    def __init__(self, name: str, raw: Mapping[str, Any], everyones: AllVariables) -> None:
        super().__init__(name, raw)
        self._everyones = everyones

    def value(self, variable: str, secret: bool = False) -> Any:
        where = f"{variable} of {self.name}"
        try:
            return self._everyones.work_out(variable, self.raw, where)
        except AnsibleError as error:
            cause = "Check its template and its Vault password." if secret else str(error)
            raise MusterError(f"{where} cannot be worked out. {cause}") from None


def _texts(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping) and depth <= MAX_NESTING:
        yield from (text for pair in value.items() for each in pair for text in _texts(each, depth + 1))
    elif isinstance(value, (list, tuple)) and depth <= MAX_NESTING:
        yield from (text for each in value for text in _texts(each, depth + 1))
    elif _is_from_vault(value):
        # Its text may be a template too, and it is not decrypted unless Ansible comes to read it.
        yield "{{ vars }}"


def _is_from_vault(value: Any) -> bool:
    return hasattr(value, "__ENCRYPTED__") or type(value).__name__ == "EncryptedString"


def plain(value: Any, where: str, depth: int = 0) -> Any:
    """Without Ansible's wrappers, and with Vault's text decrypted."""
    if depth > MAX_NESTING:
        raise MusterError(f"{where} is nested over {MAX_NESTING} deep. Flatten it.")
    if isinstance(value, Mapping):
        return {plain(key, where): plain(each, where, depth + 1) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return [plain(each, where, depth + 1) for each in value]
    if isinstance(value, str) or _is_from_vault(value):
        return "".join(str(value))
    return next((kind(value) for kind in (bool, int, float) if isinstance(value, kind)), value)
