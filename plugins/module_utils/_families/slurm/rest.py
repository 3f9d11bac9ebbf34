"""slurmrestd, and the nginx of our own that puts TLS in front of it. A site's web server stays as it is."""

from __future__ import annotations

import re
import shutil
from collections.abc import Collection

from ..._core.runner import SYSTEM_PATH
from ..._engine.outcome import Change
from ..._engine.resources import services
from ..._engine.resources.base import Resource
from ..._engine.resources.files import File
from ..._engine.resources.services import Service
from ..._engine.resources.system import Command, Package
from ..._host import tls_files
from ..._host.network import local_address
from .host import SlurmHost
from .live import Live
from .render import HEADER
from .units import unit, unit_path

USER = "slurmrestd"
_PROXY = "muster-rest"
_SOCKET = "/run/slurmrestd/slurmrestd.sock"
_SETTINGS = "/etc/muster/slurmrestd-settings"
_PROXY_CONF = """\
daemon off;
pid /run/{name}/nginx.pid;
error_log stderr warn;
worker_processes 2;
events {{}}
http {{
    access_log off;
    server_tokens off;
{folders}
    # A file that a variable names is read for each connection, so a renewed certificate needs no restart.
    map "" $tls_folder {{ default {tls_folder}; }}
    server {{
        listen {listen} ssl;
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate $tls_folder/{certificate};
        ssl_certificate_key $tls_folder/{key};
        client_max_body_size 64m;
        location / {{
            proxy_pass http://unix:{socket};
            proxy_http_version 1.1;
            proxy_buffering off;
            proxy_read_timeout 300s;
        }}
    }}
}}
"""


def proxy_packages() -> list[Resource]:
    """The package's own service would take port 80 at the next boot."""
    if _nginx():
        return []
    return [
        File("/etc/systemd/system-preset/10-muster-nginx.preset", f"{HEADER}disable nginx.service\n"),
        Package("nginx"),
        Command(["systemctl", "disable", "nginx"], "nginx is missing", Change("install", "nginx")),
    ]


def daemons(member: SlurmHost, live: Live, program: str, conf_dir: str, plugins: Collection[str]) -> list[Resource]:
    if member.rest_tls and not tls_files.CERTIFICATE.exists():
        # The day-two jobs make no certificate, and must work on a cluster that site.yml has yet to give one.
        return []
    flags = "-a rest_auth/jwt"
    if not live.settings.get("AccountingStorageType", "").endswith("slurmdbd"):
        # By default it loads the accounting API too, and exits for lack of slurmdbd.
        apis = sorted(name[8:] for name in plugins if name.startswith("openapi_") and "db" not in name)
        flags += " -s " + ",".join(re.sub(r"(?<=\d)_", ".", name) for name in apis)
    service = [
        f"User={USER}",
        f"Environment=SLURM_JWT=daemon SLURM_BITSTR_LEN=0 SLURM_CONF={conf_dir}/slurm.conf",
        "NoNewPrivileges=yes",
    ]
    address, port = member.rest_listen.rsplit(":", 1)
    # It reads slurm.conf once, and asks slurmctld for nodes and partitions, whose changes thus need no restart.
    settings = File(_SETTINGS, f"{HEADER}{live.settings_digest}\n")
    reads = (unit_path("slurmrestd"), settings.path)
    if not member.rest_tls:
        return [
            unit("slurmrestd", f"{program} {flags} {member.rest_listen}", after="slurmctld.service", service=service),
            settings,
            Service(_PROXY, running=False),
            Service("slurmrestd", reads, address=local_address(address), port=int(port)),
        ]
    service += [
        "RuntimeDirectory=slurmrestd",
        f"ExecStartPost=/bin/sh -c 'until [ -S {_SOCKET} ] || [ ! -d /proc/$MAINPID ]; do sleep 0.1; done'",
    ]
    files = _proxy_files(member.rest_listen)
    return [
        unit("slurmrestd", f"{program} {flags} unix:{_SOCKET}", after="slurmctld.service", service=service),
        settings,
        *files,
        Service("slurmrestd", reads),
        Service(_PROXY, tuple(each.path for each in files), address=local_address(address), port=int(port)),
    ]


def _proxy_files(listen: str) -> list[File]:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    text = _PROXY_CONF.format(
        name=_PROXY,
        folders="\n".join(f"    {kind}_temp_path /run/{_PROXY}/{kind};" for kind in kinds),
        listen=listen,
        tls_folder=tls_files.FOLDER,
        certificate=tls_files.CERTIFICATE.name,
        key=tls_files.KEY.name,
        socket=_SOCKET,
    )
    conf = File("/etc/muster/rest-nginx.conf", HEADER + text)
    service = [
        *(f"User={tls_files.USER}", f"RuntimeDirectory={_PROXY}", "RuntimeDirectoryMode=0700"),
        *(f"ExecStart={_nginx()} -c {conf.path}", "Restart=always", "RestartSec=2"),
        *("NoNewPrivileges=yes", "CapabilityBoundingSet=", "ProtectSystem=strict", "ProtectHome=yes"),
    ]
    after = "network-online.target slurmrestd.service"
    return [conf, services.unit(_PROXY, "TLS for Slurm's REST API", after, service)]


def _nginx() -> str | None:
    return shutil.which("nginx", path=SYSTEM_PATH)
