"""Each host's variables from Ansible, with their templates worked out once for all the hosts that share them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from ansible.errors import AnsibleError

from ..module_utils._core.errors import MusterError
from ..module_utils._core.hiding import passwords_in
from ..module_utils._core.typed import MAX_NESTING, check_size
from ..module_utils._engine.inventory import HostVariables

Templater = Callable[[Any, Mapping[str, Any]], Any]
_TEMPLATE = re.compile(r"\{[{%#]")
# Through these a template can read a variable that it does not name. The lookups that are let through cannot.
_READS_ANY_VARIABLE = re.compile(
    r"""\bvars\b|\{%[-+]?\s*(?:include|import|from|extends)\b"""
    r"""|\b(?:lookup|query|q)\s*\((?!\s*['"](?:ansible\.builtin\.)?(?:file|env|fileglob)['"])"""
)
# These lead to the same values from every host, and are as large as the inventory.
_WHOLE_INVENTORY = ("hostvars", "groups")


class AllVariables:
    def __init__(self, load: Callable[[str], Mapping[str, Any]], template: Templater) -> None:
        self._load, self._template = load, template
        self._hosts: dict[str, HostVariables] = {}
        # Both go by the ids of raw values, and keep those values so that no other object gets their ids.
        self._words: dict[int, tuple[Any, frozenset[str] | None]] = {}
        self._values: dict[object, tuple[object, Any]] = {}
        # The texts from Vault, and the passwords, that the variables read so far have. None of them may be printed.
        self.private_texts: set[str] = set()

    def of(self, name: str) -> HostVariables:
        if name not in self._hosts:
            self._hosts[name] = _Templated(name, self._load(name), self)
        return self._hosts[name]

    def work_out(self, variable: str, raw: Mapping[str, Any], where: str, secret: bool) -> Any:
        sources = self._sources(variable, raw, where)
        if sources is None:
            return self._noted(plain(self._template(raw[variable], raw), where), variable, raw, secret)
        key = tuple((name, id(value)) for name, value in sources.items())
        if key not in self._values:
            has_template = self._words_in(raw[variable], where) != frozenset()
            value = self._template(raw[variable], raw) if has_template else raw[variable]
            self._values[key] = (sources, self._noted(plain(value, where), variable, raw, secret))
        return self._values[key][1]

    def _noted(self, value: Any, variable: str, raw: Mapping[str, Any], secret: bool) -> Any:
        """A `secret` variable is in no file or message to begin with, and must not be noted anywhere."""
        if not secret:
            self.private_texts.update(passwords_in(value))
            if from_vault := set(_vault_texts(variable, raw)):
                texts = list(_texts(value))
                self.private_texts.update(each for each in from_vault if any(each in text for text in texts))
        return value

    def _sources(self, variable: str, raw: Mapping[str, Any], where: str) -> dict[str, Any] | None:
        """The raw values that this one can depend on, itself among them. None if that cannot be told."""
        names = [variable]
        for name in names:
            is_inventory = name in _WHOLE_INVENTORY and name != variable
            words = frozenset() if is_inventory else self._words_in(raw[name], where)
            if words is None:
                return None
            names += sorted(word for word in words if word in raw and word not in names)
        return {name: raw[name] for name in names if name != "hostvars"}

    def _words_in(self, value: Any, where: str) -> frozenset[str] | None:
        """Every word of its templates, any of which may be a variable."""
        if id(value) not in self._words:
            check_size(value, where)
            templates = _templates_in(value)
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
            return self._everyones.work_out(variable, self.raw, where, secret)
        except AnsibleError as error:
            cause = "Check its template and its Vault password." if secret else str(error)
            raise MusterError(f"{where} cannot be worked out. {cause}") from None


def _leaves(value: Any) -> Iterator[Any]:
    """The keys too."""
    if isinstance(value, Mapping):
        yield from (leaf for pair in value.items() for each in pair for leaf in _leaves(each))
    elif isinstance(value, (list, tuple)):
        yield from (leaf for each in value for leaf in _leaves(each))
    else:
        yield value


def _texts(value: Any) -> Iterator[str]:
    return (leaf for leaf in _leaves(value) if isinstance(leaf, str))


def _templates_in(value: Any) -> str:
    """Vault's text may be a template too, and it is not decrypted unless Ansible comes to read it."""
    texts = ("{{ vars }}" if _is_from_vault(leaf) else leaf for leaf in _leaves(value))
    return " ".join(text for text in texts if isinstance(text, str) and _TEMPLATE.search(text))


def _vault_texts(variable: str, raw: Mapping[str, Any]) -> Iterator[str]:
    """Those that the variable has or names. In a file that is encrypted whole, they are known by the prefix vault_."""
    names = [variable]
    for name in names:
        check_size(raw[name], name)
        for leaf in _leaves(raw[name]):
            if _is_from_vault(leaf) or (name.startswith("vault_") and isinstance(raw[name], str)):
                # One that cannot be decrypted is not in the value either.
                with suppress(AnsibleError):
                    yield "".join(str(leaf))
        words = set(re.findall(r"[A-Za-z_]\w*", _templates_in(raw[name]))) - {*names, *_WHOLE_INVENTORY, "vars"}
        names += sorted(word for word in words if word in raw)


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
