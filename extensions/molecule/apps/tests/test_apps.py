"""Notebooks and desktops as an ordinary user meets them, and as their neighbour does."""

import json
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from lab.browser import opened, tunnelled, vnc_accepts
from lab.cluster import eventually
from lab.hosts import CHECKOUT
from lab.wire import recorded

PICTURES = CHECKOUT / "tests/output"
VARIABLES = {
    "apps_catalogue": str(Path(__file__).parents[1] / "catalogue"),
    "apps_login_address": "head",
    "apps_ports": "20000-20039",
    "slurm_partitions": {"batch": {"OverSubscribe": "FORCE:8"}},
}
AWKWARD = 'it\'s "$(touch /tmp/ran)" `x`\n{{ 1 }}'

# Each of these alone would open a session.
LAPTOP_JUPYTER = """
from jupyter_server.auth.identity import IdentityProvider, User
class Anyone(IdentityProvider):
    def get_user(self, handler):
        return User("anyone")
for app in (c.ServerApp, c.NotebookApp, c.LabApp):
    app.token = ""
    app.identity_provider_class = Anyone
    app.tornado_settings = {"identity_provider": Anyone()}
c.IdentityProvider.token = c.PasswordIdentityProvider.token = c.ServerApp.IdentityProvider.token = ""
c.ContentsManager.untitled_notebook = "Mine"
"""
LAPTOP_PROFILE = """
export PASSWORD=known JUPYTER_TOKEN= JUPYTER_CONFIG_PATH=~/.jupyter XDG_RUNTIME_DIR=/tmp
[ -z "$DISPLAY" ] || python3 -c 'import ctypes; x = ctypes.CDLL("libX11.so.6")
x.XOpenDisplay.restype = ctypes.c_void_p; display = ctypes.c_void_p(x.XOpenDisplay(None))
x.XDisableAccessControl(display); x.XSync(display, 0); print("as xhost + does", flush=True)
import os, time; os.fork() or time.sleep(9999)'
"""


@pytest.fixture(name="app")
def muster_app(cluster):
    return lambda arguments, user="researcher": cluster.lab.ssh("head", f"muster app {arguments}", user=user)


def listed(app, user="researcher"):
    return {each["id"]: each for each in json.loads(app("list --format json", user).stdout)}


def connection(app, name):
    return json.loads(app(f"connect {name} --format json").stdout)


def test_site_yml_installs_the_apps_and_says_when_their_folder_is_not_shared(cluster):
    cluster.variables |= VARIABLES
    assert "/var/tmp is not shared" in cluster.site(variables={"apps_session_folder": "/var/tmp/%u"}).succeeded().text
    assert cluster.host("c01").package("xfce4-terminal").is_installed
    assert "is not shared" not in cluster.site().succeeded().text
    assert cluster.site().succeeded().changed == set()


def test_bad_input_is_named_and_leaves_nothing(cluster, app):
    assert "There are: desktop, echo, jupyterlab, studio" in app("start jupyter").stderr
    assert "invalid partition specified: nosuch" in app("start echo --partition nosuch").stderr
    assert "start with a letter or digit" in app("start echo --name ../x").stderr
    assert cluster.user("ls ~/.muster/apps", "head") == ""
    assert app("connect nosuch").returncode == 3
    failed = app("start echo --name broken --set fail=yes --wait")
    assert (failed.returncode, "exited with status 7: gave up on (hidden)" in failed.stderr) == (4, True)


def test_a_session_that_lets_a_stranger_in_is_stopped_and_never_called_ready(cluster, app):
    failed = app("start echo --name open --set fail=open --wait")
    assert (failed.returncode, "let in a visitor who has no password" in failed.stderr) == (4, True)
    assert cluster.root("c01", "pgrep --exact --uid researcher sleep; true") == ""


def test_eight_sessions_started_at_once_on_one_node_all_become_ready(cluster, app):
    cluster.user("mkdir -p ~/.jupyter", "head")
    for name in ("jupyter", "jupyter_server", "jupyter_lab"):
        cluster.user(f"printf %s {shlex.quote(LAPTOP_JUPYTER)} > ~/.jupyter/{name}_config.py", "head")
    cluster.user(f"printf %s {shlex.quote(LAPTOP_PROFILE)} >> ~/.profile", "head")
    wanted = {"notebook": "jupyterlab", "desk1": "desktop", "desk2": "desktop"}
    starts = [(f"start {each} --name {name}", "researcher") for name, each in wanted.items()]
    starts += [(f"start echo --name echo --set {shlex.quote(f'words={AWKWARD}')}", "researcher")]
    starts += [("start echo", "admin")] * 4
    with ThreadPoolExecutor(8) as pool:
        done = list(pool.map(lambda start: app(f"{start[0]} --memory 1G --wait 400", start[1]), starts))
    assert [each.stderr for each in done if each.returncode] == []
    again = cluster.module("slurm_app", user="researcher", app="jupyterlab", name="notebook", wait=True)
    assert (again["changed"], again["session"]["ready"]) == (False, True)
    assert len(cluster.user("squeue --noheader --states=running", "head").splitlines()) == 8
    eventually(lambda: cluster.root("c01", "pgrep --count --exact xfce4-panel; true") == "2")


def test_a_browser_runs_a_cell_in_jupyterlab_and_neither_the_token_nor_the_text_is_on_the_wire(cluster, app):
    door = json.loads(cluster.user("cat ~/.muster/apps/notebook/connection.json", "head"))["door"]
    with (
        recorded(cluster, "c01", [VARIABLES["apps_ports"], 6822], "head", door) as seen,
        opened(cluster.lab, found := connection(app, "notebook")) as page,
    ):
        page.locator('.jp-LauncherCard[data-category="Notebook"]').first.click()
        page.get_by_text("| Idle").wait_for()
        page.locator(".jp-Notebook .cm-content").first.fill(
            "import socket; print('This runs on ' + socket.gethostname())"
        )
        page.keyboard.press("Shift+Enter")
        assert page.locator(".jp-OutputArea-output").inner_text().strip() == "This runs on c01"
        assert cluster.user("ls *.ipynb", "head") == "Mine.ipynb"
        page.add_style_tag(content=".Toastify { display: none }")
        page.screenshot(path=PICTURES / "jupyterlab.png")
    assert [each for each in (found["password"], "This runs on", "HTTP/1.1") if each in seen[0]] == []
    eventually(lambda: cluster.user("pgrep --full 'app [t]unnel'; ls ~/.muster/apps/.tunnels", "head") == "")


def test_a_scow_app_gets_awkward_text_as_it_is_and_its_form_from_a_page_that_submits_itself(cluster, app):
    found = connection(app, "echo")
    with opened(cluster.lab, found) as page:
        assert page.locator("pre").inner_text() == f"/c01/{found['port']}/login True {AWKWARD}"
    assert int(cluster.user("cat ~/.muster/apps/echo/second-port", "head")) in set(range(20000, 20040)) - {
        found["port"]
    }


def test_a_relative_app_that_sends_the_browser_to_its_host_and_port_gets_the_path_without_them(cluster, app):
    assert app("start studio --name studio --memory 50M --wait").returncode == 0
    with opened(cluster.lab, found := connection(app, "studio")) as page:
        assert page.locator("pre").inner_text() == "The workbench at /"
        assert page.url.endswith(f"/c01/{found['port']}/")
    assert app("stop studio").returncode == 0


def test_a_desktop_takes_only_its_newest_password_however_often_it_is_looked_at(cluster, app):
    old = connection(app, "desk1")
    assert all(listed(app)["desk1"]["ready"] for _look in range(7))
    tasks = [{"muster.hpc.slurm_app": {"user": "researcher", "name": "desk1", "state": "connected"}}]
    assert "vnc.html" not in cluster.play(tasks, "-vvv").succeeded().output
    new = connection(app, "desk1")
    with tunnelled(cluster.lab, new):
        accepted = [vnc_accepts("127.0.0.1", new["vnc_port"], each["password"]) for each in (old, new)]
    assert accepted == [False, True]
    with opened(cluster.lab, new) as page:
        page.locator("html.noVNC_connected").wait_for()
        colours = (
            "c => new Set(new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)).size"
        )
        eventually(lambda: page.locator("#noVNC_container canvas").evaluate(colours) > 100)
        page.screenshot(path=PICTURES / "desktop.png")


def test_a_neighbour_finds_no_password_and_is_let_in_nowhere_whatever_the_users_own_files_say(cluster, app):
    notebook, desktop = connection(app, "notebook"), connection(app, "desk1")
    cluster.root("c01", "chmod 755 /home/researcher")

    def neighbour(command):
        done = cluster.lab.ssh("c01", command)
        return done.stdout + done.stderr

    places = "/home/researcher /tmp /run /var/tmp /var/log /var/spool /dev/shm"
    seen = neighbour(
        "ps axeww; cat /proc/[0-9]*/environ | tr -d '\\0'; scontrol show job; "
        f"grep -rsah -D skip . {places} | tr -cd '[:print:]'"
    )
    assert "Xtigervnc" in seen
    assert not any(each["password"] in seen for each in (notebook, desktop))
    url = f"http://localhost:{notebook['port']}/c01/{notebook['port']}/api/contents"
    get = f"import urllib.request; urllib.request.urlopen('{url}')"
    assert "403" in neighbour(f'python3 -c "{get}"')
    with tunnelled(cluster.lab, desktop):
        assert not vnc_accepts("127.0.0.1", desktop["vnc_port"], "")
    reachable = cluster.root("c01", "ss -Hltn | awk '$4 !~ /^(127.0.0.1|.::1.):/ { print $4 }'")
    ports = {int(address.rpartition(":")[2]) for address in reachable.split()}
    assert 22 in ports and not ports & {notebook["port"], desktop["port"], desktop["vnc_port"]}
    # The shared home may cross the network.
    assert cluster.root("c01", f"grep -rlsF -e {notebook['password']} /home; find /home -name vncpasswd") == ""
    display = json.loads(cluster.user("cat ~/.muster/apps/desk1/connection.json", "head"))["display"]
    assert "as xhost + does" in app("logs desk1 --lines 500").stdout
    assert "unable to open display" in neighbour(f"xdpyinfo -display :{display}")


def test_stop_leaves_no_process_and_a_corrupt_session_hides_no_other(cluster, app):
    cluster.user("echo '{' > ~/.muster/apps/desk2/session.json", "head")
    sessions = listed(app)
    assert ("is damaged" in sessions["desk2"]["why"], sessions["desk1"]["ready"]) == (True, True)
    everyones = [(f"stop {name}", user) for user in ("researcher", "admin") for name in listed(app, user)]
    with ThreadPoolExecutor(8) as pool:
        assert not any(each.returncode for each in pool.map(lambda stop: app(*stop), everyones))
    assert (
        cluster.root("c01", "pgrep --list-full --uid researcher; pgrep --exact sleep; ls /tmp | grep muster-app; true")
        == ""
    )
    assert {each["state"] for each in cluster.module("slurm_app_info", user="researcher")["sessions"]} == {"ENDED"}
    assert (app("prune").stdout, len(app("prune --days 0").stdout.split())) == ("", 7)


def test_the_sites_own_command_starts_jupyterlab_and_a_session_has_a_time_limit(cluster, app):
    cluster.site(variables={"apps_jupyter_command": "echo from the site && jupyter-lab"}).succeeded()
    started = app("start jupyterlab --name own --memory 1G --wait 400")
    assert (started.returncode, "own ends 8:00:00 after it starts" in started.stderr) == (0, True)
    assert "from the site" in app("logs own --lines 500").stdout
