"""From the inventory to each host's directory, who may log in there, and what the head keeps in step."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import PurePosixPath
from typing import Any

from ..._core.errors import MusterError
from ..._core.hostlist import fold
from ..._engine.family import Spec
from ..._engine.inventory import FamilyVariables, Inventory, checked
from ..._engine.machine import Attachment
from ..._engine.schedulers import heads_of, schedulers_of
from ..._host.names import check_group_name, check_path
from ..cluster_mounts.describe import mounts_of
from ..slurm.account_tree import ROOT, checked_name
from ..slurm.variables import location_of
from .spec import Account, Connection, DirectoryHost, Sync
from .sssd_conf import PASSWORD, password_hash

GROUP = "directory"
_OF_THE_CONNECTION = tuple(
    f"directory_{name}" for name in ("uris", "base", "bind_dn", "bind_password", "authority", "schema", "sssd_conf")
)
_OF_THE_LOGINS = ("directory_admin_groups", "directory_login_groups", "directory_accounts")
_GROUPS = {"type": "list", "elements": "str"}
_URI = re.compile(r"ldaps?://([\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", re.ASCII)
_CERTIFICATE = re.compile(r"-----BEGIN CERTIFICATE-----[\w+/=\s]+-----END CERTIFICATE-----")


def slurm_accounts_of(inventory: Inventory) -> dict[str, Account]:
    """Those that follow the directory."""
    controllers = inventory.group("slurm_controller")
    if not (controllers and inventory.group(GROUP)):
        return {}
    return inventory.derived(_accounts, inventory.variables(GROUP, controllers[0]), "directory_accounts")


class DirectoryInventory:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory, self._heads = inventory, heads_of(inventory)
        self._controller = next(iter(inventory.group("slurm_controller")), "")
        self._homes_host = next(iter([*inventory.group("cluster_storage"), *self._heads.values()]), "")
        self._attached: dict[int, Attachment] = {}

    def describe(self) -> Spec[bool, DirectoryHost]:
        inventory, hosts = self._inventory, {}
        self._check_members()
        for host in inventory.checked(GROUP, (name for name in inventory.group(GROUP) if name in inventory.in_run)):
            groups, sync = self._login_groups(host), self._sync(host)
            if groups is not None and id(groups) not in self._attached:
                self._attached[id(groups)] = inventory.attach(groups)
            hosts[host.name] = DirectoryHost(
                host.name,
                inventory.derived(_connection, host, *_OF_THE_CONNECTION),
                host["directory_ssh_keys"],
                None if groups is None else self._attached[id(groups)],
                inventory.attach(sync) if sync else None,
            )
        return Spec(True, hosts)

    def _check_members(self) -> None:
        inventory = self._inventory
        first = inventory.variables(GROUP, inventory.group(GROUP)[0])
        if first["directory_accounts"] and not slurm_accounts_of(inventory):
            raise MusterError(
                f"{first.where('directory_accounts')} is for Slurm's primary controller, which does not have it. "
                "Set it once, in group_vars/all, or drop it under another scheduler."
            )
        if slurm_accounts_of(inventory) and not inventory.is_in(self._controller, GROUP):
            raise MusterError(f"{self._controller} keeps directory_accounts in step. Add it to the group {GROUP}.")
        groups = [*(group for each in schedulers_of(inventory) for group in each.groups), "cluster_storage"]
        if others := {name for group in groups for name in inventory.group(group) if not inventory.is_in(name, GROUP)}:
            inventory.warnings.append(
                f"{fold(others)} is not in the group {GROUP}, and must know the same users. "
                "Add it, unless you see to that."
            )

    @cached_property
    def _groups_for_users(self) -> list[str]:
        """The inventory's groups whose hosts people work on."""
        groups = ["autoscale_image"]
        for family in schedulers_of(self._inventory):
            logins = f"{family.name}_login"
            groups += [family.compute_group, logins if self._inventory.group(logins) else family.head_group]
        return groups

    def _login_groups(self, host: FamilyVariables) -> list[str] | None:
        """One list for all the hosts that have the same."""
        is_service_host = host["directory_service_host"]
        if is_service_host is None:
            is_service_host = not self._inventory.is_in(host.name, *self._groups_for_users)
        return self._inventory.derived(_admins if is_service_host else _users, host, *_OF_THE_LOGINS)

    def _sync(self, host: FamilyVariables) -> Sync | None:
        inventory, is_controller = self._inventory, host.name == self._controller
        folders = host["directory_home_folders"] if host.name == self._homes_host else []
        if not (folders or is_controller):
            return None
        for folder in folders:
            check_path(folder, f"An entry of {host.where('directory_home_folders')}")
        mounts = (each.target for each in mounts_of(inventory, host.name) or ())
        return Sync(
            host.within("directory_sync_seconds", 1, 300),
            folders,
            self._home_groups() if folders else None,
            [mount for mount in mounts if any(PurePosixPath(each).is_relative_to(mount) for each in folders)],
            slurm_accounts_of(inventory) if is_controller else None,
            **vars(location_of(host.variables)) if is_controller else {},
        )

    def _home_groups(self) -> list[str] | None:
        """Whoever may log in anywhere, or has an account."""
        hosts = (self._inventory.variables(GROUP, name) for name in self._inventory.group(GROUP))
        distinct = {id(groups): groups for groups in map(self._login_groups, hosts)}.values()
        if None in distinct:
            return None
        mapped = _groups_in(slurm_accounts_of(self._inventory))
        return sorted({*mapped, *(name for groups in distinct for name in groups or ())})


def _names(given: list[str], where: str) -> list[str]:
    for name in given:
        check_group_name(name, where)
    return sorted({name.strip().lower() for name in given})


def _admins(host: FamilyVariables) -> list[str] | None:
    return _names(host["directory_admin_groups"], host.where("directory_admin_groups"))


def _users(host: FamilyVariables) -> list[str] | None:
    given = host["directory_login_groups"]
    own = _groups_in(_accounts(host)) if given is None else _names(given, host.where("directory_login_groups"))
    return None if given is None and not own else sorted({*own, *(_admins(host) or ())})


def _groups_in(accounts: Mapping[str, Account]) -> list[str]:
    return [group for each in accounts.values() for group in (*each.groups, *each.coordinators)]


def _accounts(host: FamilyVariables) -> dict[str, Account]:
    accounts: dict[str, Account] = {}
    for spelt, given in host["directory_accounts"].items():
        name, where = (
            checked_name(spelt, host.where("directory_accounts")),
            f"{host.where('directory_accounts')}: {spelt}",
        )
        if name in accounts or name == ROOT:
            raise MusterError(f"{where} is there twice, or is the root, and letter case does not count. Rename it.")
        given = {"groups": given} if isinstance(given, (str, list)) else given
        own = checked(given or {}, {"type": "dict", "options": {"groups": _GROUPS, "coordinators": _GROUPS}}, where)
        accounts[name] = Account(_names(own.get("groups", [name]), where), _names(own.get("coordinators", []), where))
    return accounts


def _connection(host: FamilyVariables) -> Connection:
    uris = [uri.strip().rstrip("/").lower() for given in host["directory_uris"] for uri in given.split()]
    base, bind_dn = (_line(host[name] or "", host.where(name)) for name in ("directory_base", "directory_bind_dn"))
    if not (uris and "=" in base):
        raise MusterError(
            f"{host.name} is in the group {GROUP}. Give directory_uris, such as ldaps://ldap.example.org, "
            "and directory_base, such as dc=example,dc=org."
        )
    if not all(map(_URI.fullmatch, uris)) or len({uri.partition(":")[0] for uri in uris}) > 1:
        raise MusterError(
            f"{host.where('directory_uris')} is {', '.join(uris)}. Write each as ldaps://name, or each as ldap://name."
        )
    password = host["directory_bind_password"] or ""
    if bool(password) != bool(bind_dn):
        raise MusterError(f"{host.name} has only one of directory_bind_dn and directory_bind_password. Give both.")
    if password != password.strip() or not password.isprintable():
        raise MusterError(
            f"{host.where('directory_bind_password')} has a line break, or a space at one end, which SSSD cannot "
            "read. Take that out. In YAML, write |- and not |."
        )
    hashed, schema = password_hash(password, bind_dn), host["directory_schema"]
    return Connection(uris, base, bind_dn, hashed, _authority(host), schema, _overrides(host))


def _authority(host: FamilyVariables) -> str:
    text = (host["directory_authority"] or "").replace("\r", "")
    certificates = [re.sub(r"(?m)^[ \t]+|[ \t]+$", "", each) for each in _CERTIFICATE.findall(text)]
    if text.strip() and not certificates:
        raise MusterError(
            f"{host.where('directory_authority')} holds no certificate. Give its text, as in "
            "\"{{ lookup('file', 'authority.pem') }}\"."
        )
    return "".join(f"{each}\n" for each in certificates)


def _overrides(host: FamilyVariables) -> dict[str, dict[str, str | None]]:
    sections: dict[str, dict[str, str | None]] = {}
    for section, settings in host["directory_sssd_conf"].items():
        where = f"{host.where('directory_sssd_conf')}: {section}"
        if not (isinstance(settings, dict) and re.fullmatch(r"[\w/.-]+", str(section))):
            raise MusterError(f"{where} is no section. Write as in {{domain: {{ldap_user_name: cn}}, nss: {{...}}}}.")
        own = sections.setdefault(str(section).lower(), {})
        for key, value in settings.items():
            if not re.fullmatch(r"\w+", str(key)) or str(key).lower() == PASSWORD:
                raise MusterError(
                    f"{where} has the key {key}. Give SSSD's settings, and the password as directory_bind_password."
                )
            own[str(key).lower()] = None if value is None else _line(_as_text(value), f"{where}: {key}")
    return {name: dict(sorted(own.items())) for name, own in sorted(sections.items())}


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(map(_as_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _line(text: str, where: str) -> str:
    if not text.strip().isprintable():
        raise MusterError(f"{where} is {text!r}. Give one line.")
    return text.strip()
