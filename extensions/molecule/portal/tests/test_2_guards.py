"""What a second user, a stranger and another site's page get."""

import json
import socket
import ssl

import pytest
import trustme
from lab.cluster import eventually
from lab.portal import PASSWORD, Client

SHOWS_HEADERS = """exec python3 -c '
import http.server, os
class Shows(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(418)
        self.end_headers()
        self.wfile.write(str(self.headers).encode())
http.server.HTTPServer(("localhost", int(os.environ["PORT"])), Shows).serve_forever()'
"""


@pytest.fixture(scope="module", name="notebook")
def researchers_notebook(cluster):
    return json.loads(cluster.user("cat ~/.muster/apps/jupyterlab-*/connection.json"))


def websocket(client, path):
    """The status, and the stream."""
    address = client.url.removeprefix("https://")
    context = ssl.create_default_context(cafile=client.verify)
    channel = context.wrap_socket(socket.create_connection((address, 443), 60), server_hostname=address)
    headers = {"Host": address, "Origin": client.headers["Origin"], "Connection": "Upgrade", "Upgrade": "websocket"}
    headers |= {"Sec-WebSocket-Version": 13, "Sec-WebSocket-Key": "AAAAAAAAAAAAAAAAAAAAAA=="}
    headers["Cookie"] = "; ".join(f"{each.name}={each.value}" for each in client.cookies)
    channel.sendall(
        (f"GET {path} HTTP/1.1\r\n" + "".join(f"{k}: {v}\r\n" for k, v in headers.items()) + "\r\n").encode()
    )
    stream = channel.makefile("rb")
    return int(stream.readline().split()[1]), stream


def test_a_second_user_and_a_stranger_get_no_session_output_or_file(cluster, notebook):
    job = cluster.user("ls slurm-*.out | grep -v _ | head -n 1").removeprefix("slurm-").removesuffix(".out")
    cluster.lab.ssh("head", "ln -s /home/researcher/run.sh link; ln -s /home/researcher folder", "mallory")
    owner, other, stranger = Client.of(cluster, "researcher"), Client.of(cluster, "mallory"), Client(cluster)
    app = f"/c01/{notebook['port']}/lab"
    for path in (app, f"/job?id={job}", "/download?path=/home/researcher/run.sh", "/files?path=/home/researcher"):
        statuses = [each.get(path).status_code for each in (owner, other, stranger)]
        assert statuses == [200, 403 if path == app else 400, 303], path
    for path in ("/download?path=link", "/files?path=folder", "/download?path=/etc/shadow", "/download?path=/dev/zero"):
        assert other.get(path).status_code == 400, path
    assert other.post("/upload?path=folder&name=x", data=b"x").status_code == 400
    assert "jupyterlab-" not in other.get("/jobs").text + other.get("/apps").text
    other.post(f"/cancel?id={cluster.user('squeue --me --noheader --format=%A')}")
    assert cluster.user("squeue --me --noheader --format=%T") == "RUNNING"
    events = f"/c01/{notebook['port']}/api/events/subscribe"
    assert [websocket(each, events)[0] for each in (owner, other, stranger)] == [101, 403, 303]


def test_forged_files_of_a_session_lead_to_nobody_elses(cluster, notebook):
    """With a running job of her own on that node, so that only the door's certificate is left to refuse her."""
    metadata = json.loads(cluster.user("cat ~/.muster/apps/desktop-*/session.json")) | {"job_name": "forged@1"}
    for name, content in (("session.json", metadata), ("connection.json", notebook)):
        cluster.put("head", f"/home/mallory/.muster/apps/forged/{name}", json.dumps(content))
    cluster.root("head", "ln -s /home/researcher/.muster/apps/jupyterlab-* /home/mallory/.muster/apps/linked")
    other, path = Client.of(cluster, "mallory"), f"/c01/{notebook['port']}/c01/{notebook['port']}/api"
    assert other.get(path).status_code == 403
    for name in ("forged@1", "linked@1"):
        cluster.lab.ssh("head", f"sbatch --job-name={name} --mem=50 --output=/dev/null --wrap 'sleep 600'", "mallory")
    eventually(lambda: other.get(path).status_code == 502)
    assert websocket(other, path)[0] == 502
    assert [other.post(f"/open?name={name}").status_code for name in ("forged", "linked")] == [400, 400]
    cluster.root("head", "scancel --user=mallory")


def test_an_app_is_sent_none_of_the_portals_cookies(cluster):
    owner = Client.of(cluster, "researcher")
    catalogue = json.loads(cluster.root("head", "cat /etc/muster/apps.json"))
    catalogue["apps"]["studio"]["script"] = SHOWS_HEADERS
    cluster.put("head", "/etc/muster/apps.json", json.dumps(catalogue))
    found = json.loads(
        cluster.user(
            "muster app start studio --name shows --memory 50M --wait >&2; cat .muster/apps/shows/connection.json"
        )
    )
    owner.cookies.set("apps", "own")
    shown = eventually(lambda: (reply := owner.get(f"/c01/{found['port']}/")).status_code == 418 and reply.text)
    assert ("Cookie: apps=own\n" in shown, "muster" in shown.lower()) == (True, False)
    cluster.user("muster app stop shows")


def test_a_request_from_another_origin_is_refused(cluster, notebook):
    owner = Client.of(cluster, "researcher")
    assert owner.get(f"/c01/{notebook['port']}/lab").status_code == 200
    for origin in ("https://evil.example", "null", None):
        owner.headers["Origin"] = origin
        for path in ("/submit", "/login", "/logout", "/upload?name=x", f"/c01/{notebook['port']}/api/kernels"):
            assert owner.post(path, data={"script": "true"}).status_code == 403, path
        assert websocket(owner, f"/c01/{notebook['port']}/api/events/subscribe")[0] == 403


def test_too_much_gets_a_clear_refusal_and_a_broken_upload_leaves_nothing(cluster):
    owner = Client.of(cluster, "researcher")
    reply = owner.post("/upload?name=large", data=bytes(21 << 20))
    assert (reply.status_code, "An upload may have 20 MB" in reply.text) == (413, True)
    assert "is there already" in owner.post("/upload?name=run.sh", data=bytes(5 << 20)).text
    assert "at most 4 cores" in owner.post("/app?id=desktop", data={"place": "batch physics", "cores": 5}).text
    cookie = f"Cookie: __Host-muster={owner.cookies['__Host-muster']}"
    head = "\r\n".join(
        ["POST /upload?name=cut HTTP/1.1", "Host: h", "Origin: https://h", cookie, "Content-Length: 99\r\n\r\nx"]
    )
    sending = f"(printf '{head}'; for each in $(seq 300); do ls -d .upload-* >&2 && break; sleep 0.2; done)"
    assert (
        ".upload-"
        in cluster.lab.ssh("head", f"{sending} | openssl s_client -connect localhost:443", "researcher").stderr
    )
    eventually(lambda: not cluster.user("ls -A | grep -E '^(.upload-|cut|large)'; true"))


def test_root_and_an_empty_password_are_refused_and_failed_tries_are_slowed(cluster):
    cluster.root("head", f"echo 'root:{PASSWORD}' | chpasswd; passwd --delete keyholder")
    visitor = Client(cluster)
    assert [visitor.log_in(*each).status_code for each in (("root",), ("keyholder", ""))] == [401, 401]
    assert "Root cannot log in" in cluster.host("head").run("muster portal login").stderr
    eventually(lambda: visitor.log_in("nobody-at-all", "x").status_code == 429)


def test_only_admins_see_doctors_findings_and_the_changes(cluster):
    assert Client.of(cluster, "mallory").get("/admin").status_code == 403
    cluster.root("head", "usermod --append --groups sudo mallory")
    cluster.playbook("doctor").refused("/etc/muster/apps.json is not as the inventory says")
    shown = Client.of(cluster, "mallory").get("/admin").text
    assert "head: /etc/muster/apps.json is not as the inventory says" in shown and "applied" in shown


def test_a_login_and_its_websockets_end_when_its_user_logs_out_or_is_removed(cluster, notebook):
    leaving, removed = Client.of(cluster, "researcher"), Client.of(cluster, "researcher")
    streams = []
    for client in (leaving, removed):
        client.get(f"/c01/{notebook['port']}/lab")
        status, stream = websocket(client, f"/c01/{notebook['port']}/api/events/subscribe")
        assert status == 101
        streams.append(stream)
    stolen = Client(cluster)
    stolen.cookies.update(leaving.cookies)
    leaving.post("/logout")
    # It returns only when the other end closes.
    streams[0].read()
    assert (stolen.get("/files").status_code, removed.get("/files").status_code) == (303, 200)
    cluster.root("head", "usermod --expiredate=1 researcher")
    eventually(lambda: removed.get("/files").status_code == 303, 30)
    streams[1].read()
    assert removed.log_in("researcher").status_code == 401
    cluster.root("head", "scancel --user=researcher")


def test_it_takes_the_sites_certificate_or_gets_one_by_acme(cluster):
    authority, visitor = trustme.CA(), Client(cluster)
    own = authority.issue_cert(cluster.lab.hosts["head"]["address"])
    key = own.private_key_pem.bytes().decode()
    variables = {"portal_certificate": own.cert_chain_pems[0].bytes().decode(), "portal_certificate_key": key}
    assert (
        key.split("\n")[1]
        not in cluster.site("--tags=portal", "--diff", "-vvv", variables=variables).succeeded().output
    )
    with authority.cert_pem.tempfile() as visitor.verify:
        assert visitor.get("/login").status_code == 200

    pebble = {"listenAddress": "127.0.0.1:14000", "httpPort": 80, "tlsPort": 443}
    pebble |= {"certificate": "/etc/muster/tls/host.crt", "privateKey": "/etc/muster/tls/host.key"}
    cluster.put("head", "/tmp/pebble.json", json.dumps({"pebble": pebble}))
    cluster.root("head", "apt-get install -qq --no-install-recommends pebble")
    cluster.root("head", "cp /etc/muster/tls/authority.crt /usr/local/share/ca-certificates && update-ca-certificates")
    cluster.root("head", "echo '127.0.0.1 portal.example.org' >> /etc/hosts")
    cluster.root(
        "head", "systemd-run -E PEBBLE_VA_NOSLEEP=1 -E PEBBLE_WFE_NONCEREJECT=0 pebble -config /tmp/pebble.json"
    )
    variables = {"portal_name": "portal.example.org", "portal_acme_email": "admin@example.org"}
    variables["portal_acme_server"] = "https://localhost:14000/dir"
    cluster.site("--tags=portal", variables=variables).succeeded()
    shown = "openssl s_client -connect localhost:443 </dev/null | openssl x509 -noout -issuer -serial"
    first = eventually(lambda: "Pebble" in (said := cluster.root("head", shown)) and said)
    assert cluster.site("--tags=portal", variables=variables).succeeded().changed == set()
    cluster.root("head", "certbot renew --force-renewal --no-random-sleep-on-renew")
    eventually(lambda: cluster.root("head", shown) != first)
