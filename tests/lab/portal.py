"""The portal's visitors: a real browser, and a plain client for what a browser would not send."""

import os
import shutil
from contextlib import contextmanager

import requests
from playwright.sync_api import sync_playwright

from .podman import podman

PASSWORD = "corr3ct hörse"


def add_user(cluster, name, uid, password=PASSWORD):
    for host in cluster.lab.hosts:
        cluster.root(host, f"id {name} || useradd --create-home --uid {uid} --shell /bin/bash {name}")
    if password:
        cluster.root(cluster.login, f"echo '{name}:{password}' | chpasswd")


class Client(requests.Session):
    """It verifies the portal against the cluster's authority, at the host's address."""

    def __init__(self, cluster):
        super().__init__()
        self.url, self.trust_env = f"https://{cluster.lab.hosts[cluster.login]['address']}", False
        self.verify = str(cluster.folder / "authority.crt")
        if not (cluster.folder / "authority.crt").exists():
            (cluster.folder / "authority.crt").write_text(cluster.root("head", "cat /etc/muster/tls/authority.crt"))
        # nginx may close a connection whose request it has refused unread. A browser then sends the next one again.
        self.headers.update({"Origin": self.url, "Connection": "close"})

    def request(self, method, url, *arguments, **options):
        return super().request(method, self.url + url, *arguments, **{**options, "allow_redirects": False})

    def log_in(self, user, password=PASSWORD):
        return self.post("/login", data={"user": user, "password": password})

    @classmethod
    def of(cls, cluster, user):
        client = cls(cluster)
        assert client.log_in(user).status_code == 303
        return client


def _chromium(cluster):
    """It drops its requests whenever its machine's addresses change, as they do when another lab comes or goes."""
    if os.geteuid():
        return shutil.which("chromium")
    pid = podman("inspect", "--format={{.State.Pid}}", cluster.lab.container(cluster.login))
    (starter := cluster.folder / "chromium").write_text(f'#!/bin/sh\nexec nsenter --target={pid} --net chromium "$@"\n')
    starter.chmod(0o755)
    return starter


@contextmanager
def browser_for(cluster):
    """Gives a function that opens a window with no cookies. The only name that resolves is the portal's."""
    address = cluster.lab.hosts[cluster.login]["address"]
    flags = ["--disable-background-networking", f"--host-resolver-rules=MAP {cluster.login} {address}, MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=_chromium(cluster), args=[*flags, "--no-proxy-server"])

        def window(**options):
            settings = {"viewport": {"width": 1100, "height": 640}, "base_url": f"https://{cluster.login}", **options}
            context = browser.new_context(ignore_https_errors=True, **settings)
            context.set_default_timeout(180_000)
            context.on("requestfailed", lambda request: print(request.failure, request.url))
            context.on("response", lambda reply: reply.status < 400 or print(reply.status, reply.url))
            page = context.new_page()
            page.on("dialog", lambda dialog: dialog.accept())
            return page

        yield window
