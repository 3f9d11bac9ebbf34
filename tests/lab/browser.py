"""A researcher's own machine: the ssh -L line that they were given, a real browser, and a VNC viewer's login."""

import shlex
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress

from cryptography.hazmat.decrepit.ciphers.algorithms import TripleDES
from cryptography.hazmat.primitives.ciphers import Cipher, modes
from playwright.sync_api import Error, sync_playwright


@contextmanager
def tunnelled(lab, connection):
    ssh, *arguments = shlex.split(connection["ssh"])
    with subprocess.Popen([ssh, "-F", lab.ssh_config, *arguments], stdout=subprocess.PIPE, text=True) as tunnel:
        try:
            assert "is open" in tunnel.stdout.readline()
            yield
        finally:
            tunnel.terminate()


@contextmanager
def opened(lab, connection):
    """The page at the connection's URL."""
    flags = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost"]
    with tunnelled(lab, connection), sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": 1000, "height": 600})
        page.set_default_timeout(180_000)
        page.on("requestfailed", lambda request: _load_again_if_dropped(page, request))
        page.goto(connection["url"], wait_until="commit")
        yield page


def _load_again_if_dropped(page, request):
    """Chromium drops its requests whenever this machine's addresses change, as when another lab comes or goes."""
    print(request.failure, request.url)
    if request.failure == "net::ERR_NETWORK_CHANGED":
        with suppress(Error):
            page.reload(wait_until="commit")


def vnc_accepts(address, port, password):
    """RFB 3.8's challenge, whose DES key is the password with the bits of each byte reversed."""
    with socket.create_connection((address, port), 30) as channel, channel.makefile("rb") as stream:
        stream.read(12)
        channel.sendall(b"RFB 003.008\n")
        assert list(stream.read(stream.read(1)[0])) == [2], "Only a password may let anyone in"
        channel.sendall(b"\x02")
        key = bytes(int(f"{byte:08b}"[::-1], 2) for byte in password.encode().ljust(8, b"\0"))
        channel.sendall(Cipher(TripleDES(key * 3), modes.ECB()).encryptor().update(stream.read(16)))
        return stream.read(4) == bytes(4)
