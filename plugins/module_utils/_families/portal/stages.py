"""What the portal's host has, and what every login node has so that it can give a link."""

from __future__ import annotations

import ipaddress
import shutil
from collections.abc import Iterator
from pathlib import Path

from ..._core import stored
from ..._core.errors import MusterError
from ..._core.files import read_text
from ..._core.records import dataclass
from ..._core.runner import SYSTEM_PATH
from ..._engine.family import Contents, Stage, install_stage
from ..._engine.machine import Machine
from ..._engine.outcome import Change
from ..._engine.resources.base import HEADER, Comparison, Difference, Resource, Turn
from ..._engine.resources.files import PROGRAM_PATH, File, Folder, Program, Unwanted, write
from ..._engine.resources.services import UNIT_FOLDER, Service, trigger, unit
from ..._engine.resources.system import Command, Package, User
from ..._host import firewall, tls_files
from ..._host.network import connection_fault
from ..slurm.rest import proxy_packages
from . import nginx, spec
from .spec import FOLDER, USER, Portal, PortalHost, PortalSettings, Server

INSTALL = install_stage("Install the portal's packages")
SERVE = Stage("serve", "Run the portal")
_CONF, _PEM, _ACME_PEM, _SSO_SECRET = (FOLDER / name for name in ("nginx.conf", "site.pem", "acme.pem", "sso-secret"))
_SSO = "muster-portal-sso"
_RESTARTED = ("Restart=always", "RestartSec=1", "LimitNOFILE=16384")
_CONFINED = (*_RESTARTED, "NoNewPrivileges=yes", "ProtectSystem=strict", "ProtectHome=yes")
_AFTER = "network-online.target nss-user-lookup.target"
# In one file, so that no connection gets a new key with the old certificate.
_DEPLOY = f"""#!/bin/sh
{HEADER}set -e; umask 077
cat /etc/letsencrypt/live/{USER}/fullchain.pem /etc/letsencrypt/live/{USER}/privkey.pem > {_ACME_PEM}.new
chown {tls_files.USER} {_ACME_PEM}.new
mv {_ACME_PEM}.new {_ACME_PEM}
"""


@dataclass(frozen=True)
class SecretFile(Resource):
    """`before`, and then the value of a secret variable. Only nginx's user can read it."""

    path: str
    variable: str
    digest: str
    before: str = ""
    turn = Turn.FILES

    def compare(self, seen: Comparison) -> Difference | None:
        found = seen.path(self.path)
        if found and (found.digest, found.owner, found.mode) == (self.digest, tls_files.USER, "0400"):
            return None
        seen.rewritten.add(self.path)
        return Difference(self, Change("write", self.path), f"{self.path} is not as {self.variable} says")

    def apply(self, seen: Comparison) -> None:
        write(self.path, (self.before + seen.machine.secrets[self.variable]).encode(), tls_files.USER, "0400")


def portal_stages(portal: Portal, host: PortalHost, machine: Machine) -> Iterator[Contents]:
    settings = File(str(spec.SETTINGS_PATH), stored.text(spec.PORTAL_FORMAT, portal.settings))
    resources: list[Resource] = [Folder("/etc/muster"), Program(), settings]
    if not (server := host.server):
        yield Contents(SERVE, [*resources, *_left_behind()])
        return
    _check(portal, server, machine)
    packages = map(Package, [*server.packages, *(["certbot"] if server.acme_email else [])])
    yield Contents(INSTALL, [User(USER), *packages, *proxy_packages(), *_openings(server, machine)])
    if not machine.dry_run:
        machine.check(lambda: tls_files.check_has(tls_files.CERTIFICATE, portal.host))
    pages = [File(str(spec.PAGES / name), text) for name, text in machine.read(server.pages, dict[str, str]).items()]
    resources += [Folder(str(FOLDER)), Folder(str(spec.NOTES)), *pages, *_services(pages)]
    yield Contents(SERVE, [*resources, *_single_sign_on(portal.settings, server), *_front(portal, server, machine)])


def _check(portal: Portal, server: Server, machine: Machine) -> None:
    is_ours = f"listen {server.port} ssl;" in (read_text(_CONF) or "") and machine.systemd.unit(nginx.NAME).active
    if not is_ours and not connection_fault("localhost", server.port):
        raise MusterError(f"Another program has port {server.port} on {portal.host}. Stop it, or set portal_port.")
    if not Path("/etc/pam.d", portal.settings.pam_service).exists():
        raise MusterError(f"{portal.host} has no /etc/pam.d/{portal.settings.pam_service}. Correct portal_pam_service.")
    if server.sso and not Path(server.sso.program).is_file():
        raise MusterError(
            f"{portal.host} has no {server.sso.program}. Install oauth2-proxy, or set portal_sso_program."
        )


def _openings(server: Server, machine: Machine) -> Iterator[Command]:
    """Unlike the cluster's other ports, these are for everyone."""
    if not (name := firewall.active_firewall(machine.systemd)):
        return
    ports = [f"{port}/tcp" for port in (server.port, *([80] if server.acme_email else []))]
    sources = ["0.0.0.0/0", *(["::/0"] if name == "firewalld" else [])]
    wanted = [firewall.Opening(port, ipaddress.ip_network(each)) for port in ports for each in sources]
    for edit in firewall.edits(name, wanted, lambda opening: False, machine.runner):
        yield Command(
            edit.command, f"{name} keeps users from the portal", Change("open", f"the portal's port in {name}")
        )


def _services(pages: list[File]) -> Iterator[Resource]:
    reads = (PROGRAM_PATH, str(spec.SETTINGS_PATH))
    own = (f"User={USER}", *_CONFINED, "CapabilityBoundingSet=")
    # What a user has begun, such as a download, outlives the helper.
    helper = (*_RESTARTED, "KillMode=process", "TasksMax=4096", *_state("muster-portal-helper"))
    yield from _activated("-helper", "Logs users in to the portal, and acts as them", USER, helper, reads)
    web_reads = (*reads, *(each.path for each in pages))
    yield from _activated("", "The portal's pages", tls_files.USER, (*own, *_state(USER)), web_reads)
    # No run restarts it, since it holds every open notebook's connection.
    yield from _activated("-relay", "Carries the WebSockets of the portal's apps", tls_files.USER, own, None)


def _state(folder: str) -> tuple[str, str]:
    return f"StateDirectory={folder}", "StateDirectoryMode=0700"


def _activated(
    ending: str, meaning: str, caller: str, lines: tuple[str, ...], reads: tuple[str, ...] | None
) -> list[Resource]:
    """systemd holds the socket, so a request that comes during a restart waits and does not fail."""
    name = f"{USER}{ending}"
    listening = [f"ListenStream=/run/{name}.sock", f"SocketUser={caller}", "SocketMode=0600"]
    socket = trigger(f"{name}.socket", meaning, listening)
    command = f"ExecStart={PROGRAM_PATH} portal run {ending.lstrip('-') or 'pages'}"
    service = unit(name, meaning, f"{_AFTER} {name}.socket", [command, *lines], requires=f"{name}.socket")
    return [socket, service, Service(f"{name}.socket"), Service(name, (*reads, service.path) if reads else ())]


def _front(portal: Portal, server: Server, machine: Machine) -> Iterator[Resource]:
    certificate, key = tls_files.CERTIFICATE, tls_files.KEY
    if server.certificate:
        certificate = key = _PEM
        yield SecretFile(str(_PEM), "portal_certificate_key", server.key_digest, server.certificate)
    else:
        yield Unwanted(str(_PEM))
    if server.acme_email:
        certificate = key = _ACME_PEM
        yield from _acme(server, machine)
    conf = File(str(_CONF), nginx.configuration(portal.settings, server.port, certificate, key))
    service = [
        *(f"User={tls_files.USER}", f"RuntimeDirectory={nginx.NAME}", "RuntimeDirectoryMode=0700", *_CONFINED),
        *(f"ExecStart={shutil.which('nginx', path=SYSTEM_PATH)} -c {_CONF}", "ExecReload=/bin/kill -HUP $MAINPID"),
        *(f"{kind}=CAP_NET_BIND_SERVICE" for kind in ("AmbientCapabilities", "CapabilityBoundingSet")),
    ]
    own_unit = unit(nginx.NAME, "TLS for the portal", _AFTER, service)
    # A reload, unlike a restart, keeps the connections that are open.
    is_new = read_text(_CONF) != conf.content
    yield from (conf, own_unit, Service(nginx.NAME, (own_unit.path,), incomplete=is_new, port=server.port))


def _acme(server: Server, machine: Machine) -> Iterator[Resource]:
    deploy, done = File(f"{FOLDER}/deploy-acme", _DEPLOY, mode="0755"), FOLDER / "acme-of"
    yield from (deploy, Service("certbot.timer" if machine.distribution.manager == "apt" else "certbot-renew.timer"))
    wanted = f"{server.name} {server.acme_server}\n"
    if read_text(done) == wanted and _ACME_PEM.exists():
        return
    options = ["--non-interactive", "--agree-tos", "--standalone", "--force-renewal", f"--cert-name={USER}"]
    options += [f"--domain={server.name}", f"--email={server.acme_email}", f"--deploy-hook={deploy.path}"]
    options += [f"--server={server.acme_server}"] if server.acme_server else []
    script = f'certbot certonly "$@" && {deploy.path} && cat > {done}'
    finding = f"The portal has no certificate for {server.name} by ACME"
    yield _Early(["sh", "-c", script, "certbot", *options], finding, Change("get", "a certificate by ACME"), wanted)


class _Early(Command):
    """Before nginx is told of what it makes, so that the portal stays as it is if it fails."""

    turn = Turn.HOLDS


def _single_sign_on(settings: PortalSettings, server: Server) -> list[Resource]:
    if not (sso := server.sso):
        return [Service(_SSO, running=False), Unwanted(str(_SSO_SECRET))]
    options = {
        **{"provider": "oidc", "oidc-issuer-url": sso.issuer, "oidc-email-claim": sso.claim, "email-domain": "*"},
        **{"client-id": sso.client_id, "client-secret-file": _SSO_SECRET, "code-challenge-method": "S256"},
        **{"redirect-url": f"{settings.url}/oauth2/callback", "http-address": f"unix://{spec.SSO_SOCKET}"},
        # Its cookie is only traded for a login of the portal's.
        **{"cookie-name": f"{spec.COOKIE}-sso", "cookie-expire": "1m", "session-cookie-minimal": "true"},
        **{"set-xauthrequest": "true", "skip-provider-button": "true", "request-logging": "false"},
    }
    command = " ".join([sso.program, *(f'"--{key}={value}"' for key, value in options.items())])
    new_secret = "OAUTH2_PROXY_COOKIE_SECRET=$$(od -An -N16 -tx1 /dev/urandom | tr -dc 0-9a-f)"
    service = [f"User={tls_files.USER}", f"RuntimeDirectory={_SSO}", "RuntimeDirectoryMode=0700", *_CONFINED]
    own_unit = unit(
        _SSO, "Single sign-on for the portal", _AFTER, [*service, f"ExecStart=/bin/sh -c '{new_secret} exec {command}'"]
    )
    secret = SecretFile(str(_SSO_SECRET), "portal_sso_client_secret", sso.secret_digest)
    return [secret, own_unit, Service(_SSO, (secret.path, own_unit.path))]


def _left_behind() -> list[Resource]:
    """On a login node that was the portal."""
    if not Path(UNIT_FOLDER, f"{nginx.NAME}.service").exists():
        return []
    activated = [f"{USER}{ending}{kind}" for ending in ("", "-relay", "-helper") for kind in (".socket", "")]
    stopped = [Service(name, running=False) for name in (nginx.NAME, _SSO, *activated)]
    return [*stopped, Unwanted(str(_PEM)), Unwanted(str(_SSO_SECRET))]
