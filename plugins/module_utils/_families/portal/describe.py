"""From the inventory to the portal's settings. No host is contacted."""

from __future__ import annotations

import re

from ..._core.errors import MusterError
from ..._core.files import digest
from ..._engine.family import Spec
from ..._engine.inventory import ROLES_FOLDER, FamilyVariables, Inventory
from ..._host import x509
from ..._host.names import check_address, check_path
from ..._host.network import endpoint
from ..hostname.reaching import reachable_name
from ..slurm.settings import Settings
from ..slurm.variables import SlurmVariables, location_of
from .spec import Portal, PortalHost, PortalSettings, Server, SingleSignOn

_PAGES = ROLES_FOLDER / "portal/files"
_URL, _WORD = r"https?://[\w.:/\[\]~-]+", r"\w[\w.@:/+-]*"


def portal_host(inventory: Inventory) -> FamilyVariables:
    first, *others = inventory.checked("portal", sorted(inventory.group("portal")))
    if others:
        raise MusterError(f"The group portal has {first.name} and {others[0].name}. Keep one host in it.")
    if not inventory.is_in(first.name, "slurm_login") or not inventory.group("slurm_controller"):
        raise MusterError(f"{first.name} is in portal, and no login node of a Slurm cluster. Add it to slurm_login.")
    return first


def name_of(host: FamilyVariables) -> str:
    name: str = host["portal_name"] or reachable_name(host.variables)
    check_address(name, host.where("portal_name"))
    return name.lower()


def describe_portal(inventory: Inventory) -> Spec[Portal, PortalHost]:
    host, name = portal_host(inventory), name_of(portal_host(inventory))
    primary = SlurmVariables(inventory.variables_of(inventory.group("slurm_controller")[0]))
    conf = Settings.from_yaml(primary["slurm_conf"], primary.where("slurm_conf"))
    port, sso = host.within("portal_port", 1, 65535), _sso(host)
    admins = [*host["portal_admin_groups"], *inventory.variables("directory", host.name)["directory_admin_groups"]]
    settings = PortalSettings(
        url=f"https://{endpoint(name, port).removesuffix(':443')}",
        cluster=conf.get("ClusterName", primary["slurm_cluster_name"]),
        location=location_of(host.variables),
        slurm_user=primary.shared_by_images().slurm_user,
        pam_service=_text(host, "portal_pam_service", r"[\w.-]+", "the name of a file in /etc/pam.d"),
        login_hours=host.within("portal_login_hours", 1, 24 * 30),
        upload_megabytes=host.within("portal_upload_megabytes", 1, 2**30),
        admin_groups=sorted({group.lower() for group in admins}),
        has_sso=bool(sso),
        sso_domain=_text(host, "portal_sso_domain", r"[\w.-]+", "a domain such as example.org").lower(),
    )
    certificate = _certificate(host)
    server = Server(
        name,
        port,
        inventory.attach({path.name: path.read_text(encoding="utf-8") for path in sorted(_PAGES.iterdir())}),
        host["portal_packages"],
        certificate,
        digest((certificate + host["portal_certificate_key"]).encode()) if certificate else "",
        _text(host, "portal_acme_email", r"\w[\w.+-]*@[\w.-]+", "a mail address"),
        _text(host, "portal_acme_server", _URL, "a URL"),
        sso,
    )
    if certificate and server.acme_email:
        raise MusterError(f"{host.name} has both portal_certificate and portal_acme_email. Keep one.")
    logins = (each for each in inventory.group("slurm_login") if each in inventory.in_run)
    hosts = {each: PortalHost(server if each == host.name else None) for each in logins}
    return Spec(Portal(host.name, primary.name, location_of(primary.variables), settings), hosts)


def _text(host: FamilyVariables, variable: str, pattern: str, wanted: str) -> str:
    text: str = (host[variable] or "").strip()
    if text and not re.fullmatch(pattern, text, re.ASCII):
        raise MusterError(f"{host.where(variable)} is {text!r}. Give {wanted}.")
    return text


def _certificate(host: FamilyVariables) -> str:
    text, key = host["portal_certificate"], host["portal_certificate_key"]
    if not (text or key):
        return ""
    chain = x509.chain_in(text or "", host.where("portal_certificate"))
    if x509.public_key_of(x509.key_in(key or "")) != chain[0].public_key:
        raise MusterError(
            f"{host.where('portal_certificate_key')} is missing, has a password, or is not the key of the first "
            "certificate in portal_certificate. Give that key in PEM."
        )
    return "".join(each.text for each in chain)


def _sso(host: FamilyVariables) -> SingleSignOn | None:
    issuer, secret = _text(host, "portal_sso_issuer", _URL, "a URL"), host["portal_sso_client_secret"]
    client = _text(host, "portal_sso_client_id", _WORD, "the client's id")
    if not (issuer or client or secret):
        return None
    if not (issuer and client and secret):
        raise MusterError(
            f"Single sign-on on {host.name} needs portal_sso_issuer, portal_sso_client_id and "
            "portal_sso_client_secret. Give all three."
        )
    check_path(host["portal_sso_program"], host.where("portal_sso_program"))
    claim = _text(host, "portal_sso_claim", _WORD, "a claim's name")
    return SingleSignOn(issuer, client, claim, host["portal_sso_program"], digest(secret.encode()))
