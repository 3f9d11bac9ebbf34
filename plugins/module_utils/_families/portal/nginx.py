"""The portal's own nginx. It does TLS, and carries an app's traffic to where the service says that it may go."""

from __future__ import annotations

from pathlib import Path

from ..._core.files import digest, read_text
from ..._engine.resources.base import HEADER
from ..._host.tls_files import AUTHORITY
from .spec import RELAY_SOCKET, SSO_SOCKET, WEB_SOCKET, PortalSettings

NAME = "muster-portal-nginx"
_CONF = """\
daemon off;
pid /run/{name}/nginx.pid;
error_log stderr error;
worker_processes 2;
worker_rlimit_nofile 16384;
events {{ worker_connections 8000; }}
http {{
    access_log off;
    server_tokens off;
    absolute_redirect off;
{folders}
    limit_req_zone $binary_remote_addr zone=pages:10m rate=100r/s;
    limit_req_status 429;
    # A file that a variable names is read for each connection, so a new certificate needs no reload.
    map "" $certificate {{ default {certificate}; }}
    map "" $certificate_key {{ default {key}; }}
    map $http_upgrade $upgrading {{ "" close; default upgrade; }}
    upstream relay {{ server unix:{relay}; }}
    proxy_http_version 1.1;
    proxy_buffering off;
    proxy_request_buffering off;
    proxy_buffer_size 256k;
    proxy_buffers 4 256k;
    proxy_read_timeout 120s;
    server {{
{listen}
        ssl_protocols TLSv1.2 TLSv1.3;
        ssl_certificate $certificate;
        ssl_certificate_key $certificate_key;
        client_max_body_size 1m;
        error_page 497 =301 https://$http_host$request_uri;
        error_page 413 @too_large;
        error_page 429 @too_fast;
        proxy_set_header Host $http_host;
        proxy_set_header X-Muster-Address $remote_addr;
        default_type text/plain;
        location / {{
            limit_req zone=pages burst=400 nodelay;
            proxy_pass http://unix:{web};
        }}
        location = /upload {{
            limit_req zone=pages burst=400 nodelay;
            client_max_body_size {megabytes}m;
            proxy_pass http://unix:{web};
        }}
        location /oauth2/ {{
            limit_req zone=pages burst=400 nodelay;
            proxy_pass http://unix:{sso};
        }}
        location = /route {{
            internal;
            client_max_body_size 0;
            proxy_pass_request_body off;
            proxy_set_header Content-Length "";
            proxy_set_header Host $http_host;
            proxy_set_header X-Muster-Method $request_method;
            proxy_set_header X-Muster-Uri $request_uri;
            proxy_set_header X-Muster-Upgrade $http_upgrade;
            proxy_pass http://unix:{web};
        }}
        location ~ ^/[^/]+/(?<app_port>[0-9]+)(/|$) {{
            auth_request /route;
{answers}
            error_page 401 @log_in;
            error_page 403 502 504 /gone;
            error_page 413 @too_large;
            client_max_body_size {megabytes}m;
            # The app sees what it would at the end of a tunnel.
            proxy_set_header Host localhost:$app_port;
            proxy_set_header Cookie $app_cookie;
            proxy_set_header Origin $app_origin;
            proxy_set_header Referer $app_referer;
            proxy_set_header X-Muster-Relay $app_relay;
            proxy_set_header Upgrade $http_upgrade;
            proxy_set_header Connection $upgrading;
            proxy_redirect ~^https?://localhost:[0-9]+(/.*) $1;
            proxy_hide_header Service-Worker-Allowed;
            proxy_ignore_headers X-Accel-Redirect X-Accel-Buffering;
            proxy_read_timeout 7d;
            proxy_ssl_server_name on;
            proxy_ssl_name $app_name;
            proxy_ssl_verify on;
            proxy_ssl_verify_depth 8;
            # It is read once, and has the digest {authority_digest}.
            proxy_ssl_trusted_certificate {authority};
            proxy_pass $app_url;
        }}
        location @log_in {{ return 303 /login; }}
        location @too_large {{ return 413 "Too large. An upload may have {megabytes} MB, and a form 1 MB.\\n"; }}
        location @too_fast {{ return 429 "That is over 100 requests a second from one address. Wait a moment.\\n"; }}
    }}
}}
"""


def configuration(settings: PortalSettings, port: int, certificate: Path, key: Path) -> str:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    answers = ("url", "name", "cookie", "origin", "referer", "relay")
    addresses = ["", "[::]:"] if Path("/proc/net/if_inet6").exists() else [""]
    return HEADER + _CONF.format(
        name=NAME,
        folders="\n".join(f"    {kind}_temp_path /run/{NAME}/{kind};" for kind in kinds),
        listen="\n".join(f"        listen {address}{port} ssl;" for address in addresses),
        answers="\n".join(
            f"            auth_request_set $app_{each} $upstream_http_x_muster_{each};" for each in answers
        ),
        certificate=certificate,
        key=key,
        authority=AUTHORITY,
        authority_digest=digest((read_text(AUTHORITY) or "").encode())[:16],
        megabytes=settings.upload_megabytes,
        web=WEB_SOCKET,
        relay=RELAY_SOCKET,
        sso=SSO_SOCKET,
    )
