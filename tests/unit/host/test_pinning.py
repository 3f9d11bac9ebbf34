import select
import socket
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests
from ansible_collections.muster.hpc.plugins.module_utils._host import pinning, tls
from hypothesis import given
from hypothesis import strategies as st
from lab.certificates import issue
from lab.self_signed import self_signed


class Tunnel(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.tunnels += 1
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far, suppress(OSError):
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other_end = {far: self.connection, self.connection: far}
            while (ready := select.select(list(other_end), [], [], 5)[0]) and (data := ready[0].recv(65536)):
                other_end[ready[0]].sendall(data)


@pytest.fixture(name="post", params=["direct", "through a proxy"])
def poster(request):
    """Posts to a new server that shows a certificate. Gives whether that worked, having seen that the server agrees."""

    def serve(server):
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        stack.callback(server.server_close)
        stack.callback(server.shutdown)
        return server

    def post(shown, verify, pinned=""):
        heard = []

        def answer(address, path, headers, body):
            heard.append(body)
            return 200, {}

        server = serve(tls.JsonServer(("127.0.0.1", 0), answer, lambda: tls.server_context(shown, shown)))
        with requests.Session() as session:
            session.trust_env = False
            session.mount("https://", pinning.adapter(pinned))
            try:
                url = f"https://127.0.0.1:{server.server_port}"
                trusted = session.post(url, json="secret", verify=verify and str(verify), proxies=proxies, timeout=5).ok
            except requests.ConnectionError as error:
                trusted = not pinning.is_distrust(error)
        assert heard == (["secret"] if trusted else [])
        assert not proxies or proxy.tunnels
        return trusted

    with ExitStack() as stack:
        proxy = serve(ThreadingHTTPServer(("127.0.0.1", 0), Tunnel))
        proxy.tunnels = 0
        proxies = {} if request.param == "direct" else {"https": f"http://127.0.0.1:{proxy.server_port}"}
        yield post


@pytest.mark.parametrize("days_left", [90, -1])
def test_a_self_signed_certificate_with_only_a_common_name_is_trusted_as_itself(post, tmp_path, days_left):
    public, server = self_signed(tmp_path, days_left=days_left)
    assert post(server, public)


def test_another_certificate_of_the_same_name_is_sent_nothing(post, tmp_path):
    assert not post(self_signed(tmp_path, "impostor")[1], self_signed(tmp_path)[0])


def test_one_file_holds_an_authority_and_several_pins(post, tmp_path):
    pairs = [issue(tmp_path, "127.0.0.1"), self_signed(tmp_path, "one"), self_signed(tmp_path, "two")]
    (tmp_path / "all.pem").write_text("".join(public.read_text() for public, _server in pairs))
    assert all(post(server, tmp_path / "all.pem") for _public, server in pairs)


def test_what_an_authority_issued_for_another_host_stays_refused(post, tmp_path):
    authority, server = issue(tmp_path, "other.example.org")
    assert not post(server, authority)


def test_a_pin_may_be_given_as_text(post, tmp_path):
    public, server = self_signed(tmp_path)
    assert post(server, requests.certs.where(), public.read_text().replace("\n", "\r\n  "))


@given(st.text(), st.text(alphabet="Ab0+/= \n"))
def test_any_text_gives_fingerprints_or_none(around, body):
    found = pinning.fingerprints(f"{around}-----BEGIN CERTIFICATE-----{body}-----END CERTIFICATE-----{around}")
    assert [len(each) for each in found] in ([], [64])
