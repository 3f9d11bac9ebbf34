import socket
import threading
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import NoAnswerError
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.catalogue import WebLogin
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.login_check import desktop_fault, web_app_fault

LINK = WebLogin("GET", "/", query={"token": "{{ PASSWORD }}"})
FORM = WebLogin("POST", "/login", form={"password": "{{ PASSWORD }}"})
PRIVATE = replace(LINK, private="/files")
LOGIN = '<input type="password">'


@contextmanager
def web_app(answer):
    """`answer` maps a path, and all that the request holds, to a status, headers and a page."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            status, headers, page = answer(self.path, f"{self.path} {form} {self.headers.get('Cookie')}")
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(page.encode())

        def do_POST(self):
            self.do_GET()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield {"PORT": str(server.server_port), "PASSWORD": "s3cret", "HOST": "c01"}
        finally:
            server.shutdown()


def open_to_all(path, request):
    return 200, {}, f"files, for {path}"


def open_after_a_cookie(path, request):
    return (200, {}, "files") if "seen=1" in request else (302, {"Location": "/home", "Set-Cookie": "seen=1"}, "")


def refusing(path, request):
    return (200, {}, "files") if "s3cret" in request else (403, {}, "")


def sending_to_its_login(path, request):
    if "s3cret" in request:
        return 200, {}, "files"
    return (200, {}, LOGIN) if path == "/signin" else (302, {"Location": "/signin"}, "")


def always_a_login_form(path, request):
    return 200, {}, LOGIN


@pytest.mark.parametrize("login", [LINK, FORM, PRIVATE])
@pytest.mark.parametrize(
    ("app", "is_open"),
    [
        (open_to_all, True),
        (open_after_a_cookie, True),
        (refusing, False),
        (sending_to_its_login, False),
        (always_a_login_form, False),
    ],
)
def test_a_web_app_is_open_when_it_serves_a_visitor_who_has_no_password(login, app, is_open):
    with web_app(app) as variables:
        assert bool(web_app_fault("127.0.0.1", login, variables)) == is_open


@pytest.mark.parametrize("is_open", [True, False])
def test_a_login_that_sends_the_browser_to_its_host_and_port_is_followed_as_the_door_does(is_open):
    def studio(path, request):
        if path == "/login":
            return 302, {"Location": f"/c01/{variables['PORT']}/", "Set-Cookie": f"in={'s3cret' in request}"}, ""
        return (404, {}, "") if path != "/" else (200, {}, "files" if is_open or "in=True" in request else LOGIN)

    with web_app(studio) as variables:
        assert bool(web_app_fault("127.0.0.1", FORM, variables)) == is_open


def test_an_open_jupyter_is_found_also_where_its_file_names_no_private_path():
    def jupyter(path, request):
        return (200, {}, '{"name": "", "path": "", "content": []}') if path == "/api/contents" else (404, {}, "")

    with web_app(jupyter) as variables:
        assert web_app_fault("127.0.0.1", FORM, variables) == "/api/contents answers 200"


def test_an_app_that_listens_only_on_the_loopback_address_is_tried_there():
    with web_app(open_to_all) as variables:
        assert web_app_fault("127.0.0.2", PRIVATE, variables) == "/files answers 200"


def test_an_app_that_is_still_starting_is_not_taken_for_closed():
    with web_app(lambda path, request: (503, {}, "")) as variables, pytest.raises(NoAnswerError, match="503"):
        web_app_fault("127.0.0.1", PRIVATE, variables)


@pytest.mark.parametrize(("logins", "is_open"), [(b"\x02", False), (b"\x02\x01", True)])
def test_a_desktop_is_open_when_vnc_offers_a_login_with_no_password(logins, is_open):
    def greet():
        with server.accept()[0] as channel:
            channel.sendall(b"RFB 003.008\n")
            channel.recv(12)
            channel.sendall(bytes([len(logins)]) + logins)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=greet).start()
        assert bool(desktop_fault(server.getsockname()[1])) == is_open
