"""sssd.conf. The sync reads it too, so that it sees the directory as the logins do."""

from __future__ import annotations

import configparser
import hashlib
import re
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.records import dataclass
from ..._drivers.ldap import Base, Login
from ..._engine.resources.base import HEADER
from .spec import Connection

PATH, NSSWITCH = Path("/etc/sssd/sssd.conf"), Path("/etc/nsswitch.conf")
NSS_SOCKET = "/var/lib/sss/pipes/nss"
DOMAIN, PASSWORD = "directory", "ldap_default_authtok"
_SECTION = f"domain/{DOMAIN}"
_HOSTS_AUTHORITIES = {"apt": "/etc/ssl/certs/ca-certificates.crt", "dnf": "/etc/pki/tls/certs/ca-bundle.crt"}
_FOUND = "# Found in the directory:"
# By attribute, the value with which OpenLDAP and 389 Directory Server switch a user off.
LOCKS = {"pwdAccountLockedTime": "000001010000Z", "nsAccountLock": "true"}
# SSSD's defaults, for Active Directory and for the others.
_DEFAULTS = {
    "ldap_user_object_class": ("user", "posixAccount"),
    "ldap_user_name": ("sAMAccountName", "uid"),
    "ldap_user_uid_number": ("uidNumber", "uidNumber"),
    "ldap_user_home_directory": ("unixHomeDirectory", "homeDirectory"),
    "ldap_group_object_class": ("group", "posixGroup"),
    "ldap_group_name": ("sAMAccountName", "cn"),
}
_SCOPES = {"base": "base", "onelevel": "one", "subtree": "sub", "one": "one", "sub": "sub"}

Domain = Mapping[str, str]


@dataclass(frozen=True)
class Traits:
    """What a look at the directory has shown. The file keeps it, so that a rerun needs no directory."""

    schema: str = "rfc2307"
    member: str = "memberUid"
    locks: tuple[str, ...] = ()

    @classmethod
    def noted_in(cls, text: str) -> Traits:
        words = "".join(re.findall(rf"(?m)^{_FOUND} (\w+ \w+.*)$", text)[:1]).split()
        return cls(words[0], words[1], tuple(name for name in LOCKS if name in words)) if words else cls()


def password_hash(password: str, bind_dn: str) -> str:
    """What a host is sent to compare with. It is slow, since a password can be guessed from a plain digest."""
    return hashlib.pbkdf2_hmac("sha256", password.encode(), bind_dn.encode(), 20_000).hex() if password else ""


def rendered(connection: Connection, traits: Traits, manager: str, password: str = "") -> str:
    sections: dict[str, dict[str, str | None]] = {
        "sssd": {"domains": DOMAIN, "services": "nss, pam, ssh"},
        # With entry_cache_timeout, this bounds how long a leaver stays known.
        "nss": {"memcache_timeout": "60"},
        _SECTION: _domain(connection, traits, manager),
    }
    for name, settings in connection.overrides.items():
        sections.setdefault(_SECTION if name == "domain" else name, {}).update(settings)
    sections[_SECTION][PASSWORD] = password or None
    blocks = (
        f"\n[{name}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items() if value is not None)
        for name, settings in sections.items()
    )
    return f"{HEADER}{_FOUND} {' '.join([traits.schema, traits.member, *traits.locks])}\n" + "".join(blocks)


def _domain(connection: Connection, traits: Traits, manager: str) -> dict[str, str | None]:
    schema = traits.schema if connection.schema == "auto" else connection.schema
    is_ad = schema == "ad"
    # A server takes no side on an attribute that it does not know, and that would shut everyone out.
    unlocked = "".join(f"(!({name}={LOCKS[name]}))" for name in traits.locks)
    return {
        **dict.fromkeys(("id_provider", "auth_provider", "access_provider"), "ldap"),
        "ldap_uri": ", ".join(connection.uris),
        "ldap_search_base": connection.base,
        "ldap_default_bind_dn": connection.bind_dn or None,
        "ldap_id_use_start_tls": str(not connection.uris[0].startswith("ldaps:")).lower(),
        "ldap_tls_reqcert": "demand",
        "ldap_tls_cacert": connection.authority_path if connection.authority else _HOSTS_AUTHORITIES[manager],
        "ldap_schema": schema,
        "ldap_group_member": traits.member if schema == "rfc2307bis" and traits.member == "uniqueMember" else None,
        "ldap_group_nesting_level": None if schema == "rfc2307" else "10",
        "ldap_id_mapping": "true" if is_ad else None,
        "ldap_referrals": "false" if is_ad else None,
        "ldap_user_ssh_public_key": "sshPublicKey",
        "ldap_access_order": "filter, expire" if unlocked else "expire",
        "ldap_access_filter": f"(&{unlocked})" if unlocked else None,
        "ldap_account_expire_policy": "ad" if is_ad else "shadow",
        # slurmdbd keeps names in small letters.
        "case_sensitive": "false",
        "min_id": "1000",
        "cache_credentials": "true",
        "entry_cache_timeout": "300",
        "fallback_homedir": "/home/%u",
        "default_shell": "/bin/bash",
    }


def without_password(text: str) -> str:
    """Also of a file of the site's."""
    return re.sub(r"(?im)^[ \t]*\w*(authtok|password|secret)[ \t]*=.*\n?", "", text)


def parse(text: str) -> Domain:
    """The directory's own section, which is empty in a file that is not ours."""
    parser = configparser.ConfigParser(interpolation=None, delimiters=("=",), strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        # Its words would quote a line, which may be the password's.
        return {}
    return dict(parser[_SECTION]) if parser.has_section(_SECTION) else {}


def read() -> Domain:
    return parse(read_text(PATH) or "")


def is_asked_for_users() -> bool:
    return bool(re.search(r"(?m)^passwd:[^#\n]*\bsss\b", read_text(NSSWITCH) or ""))


def uris(domain: Domain) -> list[str]:
    return f"{domain.get('ldap_uri', '')},{domain.get('ldap_backup_uri', '')}".replace(",", " ").split()


def servers(domain: Domain) -> list[tuple[str, int]]:
    places = map(urlsplit, uris(domain))
    return [(each.hostname or "", each.port or (636 if each.scheme == "ldaps" else 389)) for each in places]


def login(domain: Domain) -> Login:
    if not uris(domain):
        raise MusterError(f"{PATH} is missing, or names no directory. Run site.yml on this host.")
    return Login(
        uris(domain),
        domain.get("ldap_tls_cacert", ""),
        domain.get("ldap_default_bind_dn", ""),
        domain.get(PASSWORD, ""),
        domain.get("ldap_tls_reqcert", "hard"),
        domain.get("ldap_id_use_start_tls", "true").lower() == "true",
    )


def bases(domain: Domain, kind: str) -> list[Base]:
    """`kind` is user or group. SSSD writes several as base?scope?filter?base?scope?filter."""
    parts = (domain.get(f"ldap_{kind}_search_base") or domain.get("ldap_search_base", "")).split("?")
    parts += [""] * (-len(parts) % 3)
    triples = zip(parts[::3], parts[1::3], parts[2::3])
    return [
        Base(dn, _SCOPES.get(scope.lower(), "sub"), f"({own})" if own and own[0] != "(" else own)
        for dn, scope, own in triples
    ]


def is_active_directory(domain: Domain) -> bool:
    return domain.get("ldap_schema", "").lower() == "ad"


def setting(domain: Domain, key: str) -> str:
    return domain.get(key) or _DEFAULTS[key][0 if is_active_directory(domain) else 1]


def user_condition(domain: Domain) -> str:
    own = f"(objectClass={setting(domain, 'ldap_user_object_class')})"
    return f"{own}(!(objectClass=computer))" if is_active_directory(domain) else own


def member_attribute(domain: Domain) -> str:
    return domain.get("ldap_group_member") or ("memberUid" if domain.get("ldap_schema") == "rfc2307" else "member")
