"""What an app gets of a browser's requests."""

import asyncio

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.catalogue import WebLogin
from ansible_collections.muster.hpc.plugins.module_utils._families.apps.prefix import Prefix, without_prefix
from hypothesis import given
from hypothesis import strategies as st

VARIABLES = {"HOST": "c01", "PORT": "20001"}
RELATIVE = Prefix.of(WebLogin("POST", "/auth-do-sign-in"), VARIABLES)
GET = b"GET /c01/20001/a HTTP/1.1\r\nHost: localhost\r\n\r\n"
STRIPPED = b"GET /a HTTP/1.1\r\nHost: localhost\r\n\r\n"


def passed_on(sent, step=7):
    async def send(reader):
        for start in range(0, len(sent), step):
            reader.feed_data(sent[start : start + step])
            await asyncio.sleep(0)
        reader.feed_eof()

    async def receive():
        reader = asyncio.StreamReader()
        sending = asyncio.create_task(send(reader))
        pieces = [piece async for piece in without_prefix(reader, RELATIVE)]
        await sending
        return b"".join(pieces)

    return asyncio.run(receive())


@pytest.mark.parametrize(
    ("asked", "given_to_the_app"),
    [
        ("/c01/20001/", "/"),
        ("/c01/20001", "/"),
        ("/c01/20001?a=b", "/?a=b"),
        ("/C01.example.org/20001/rpc/init", "/rpc/init"),
        ("/10.0.0.5/20001/c01/20001/x", "/c01/20001/x"),
        *((path, path) for path in ("/", "/c01/200011/", "/c01/20002/", "/files/20001/", "/x/c01/20001/")),
    ],
)
def test_only_the_sessions_own_host_and_port_are_for_the_app(asked, given_to_the_app):
    assert RELATIVE.for_the_app(asked) == given_to_the_app


@pytest.mark.parametrize("login", [WebLogin(path="/lab", absolute=True), WebLogin(path="{{ HOST }}/{{ PORT }}/lab")])
def test_an_app_that_serves_under_the_prefix_keeps_it(login):
    assert Prefix.of(login, VARIABLES).for_the_app("/c01/20001/lab") == "/c01/20001/lab"


@given(st.lists(st.tuples(st.booleans(), st.just(GET) | st.binary(min_size=1)), max_size=4), st.integers(1, 200))
def test_each_request_of_a_connection_is_stripped_and_no_body_is_touched(bodies, step):
    sent = b""
    for is_chunked, body in bodies:
        chunks = b"Transfer-Encoding: chunked\r\n\r\n%x;a=b\r\n%s\r\n0\r\nSum: 1\r\n\r\n" % (len(body), body)
        rest = chunks if is_chunked else b"content-length: %d\r\n\r\n%s" % (len(body), body)
        sent += b"POST /c01/20001/upload HTTP/1.1\r\n" + rest
    assert passed_on(sent + GET, step) == sent.replace(b"POST /c01/20001/", b"POST /") + STRIPPED


def test_a_websocket_is_opened_without_the_prefix_and_then_left_alone():
    opening = b"GET /c01/20001/ws HTTP/1.1\r\nUpgrade: websocket\r\n\r\n"
    assert passed_on(opening + GET) == opening.replace(b"/c01/20001", b"") + GET


@given(st.sampled_from([b"", STRIPPED[:20], STRIPPED[:-2] + b"Content-Length: ", STRIPPED]), st.binary())
def test_no_byte_is_lost_of_what_is_not_http(start, rest):
    assert passed_on(start + rest) == start + rest


def test_a_header_of_any_length_arrives():
    sent = STRIPPED[:-2] + b"Cookie: " + b"x" * 200_000 + b"\r\n\r\n"
    assert passed_on(sent, 50_000) == sent


def test_an_absolute_app_gets_the_prefix_that_a_tunnels_path_lacks():
    assert Prefix.of(WebLogin(path="/lab", absolute=True), VARIABLES).for_the_app("/api?a") == "/c01/20001/api?a"
