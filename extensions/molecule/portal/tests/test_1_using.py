"""A researcher's day, in a real browser."""

import re

from lab.cluster import eventually
from lab.hosts import CHECKOUT
from lab.portal import PASSWORD
from lab.wire import recorded

PICTURES = CHECKOUT / "tests/output"
AS_HTML = "<img src=x onerror=document.title='ran'>"
# Slurm counts whole seconds, and a job of none has no efficiency.
SCRIPT = f"""#!/bin/bash
#SBATCH --hold --mem=100 --time=10 --job-name="{AS_HTML}"
echo "step one on $(hostname) {AS_HTML}"
until [ -e go ]; do sleep 0.3; done
sleep 1
echo step two
"""


def start(page, app):
    page.goto("/apps")
    page.get_by_role("link", name=app).first.click()
    page.get_by_label("Memory in GB").fill("0.5")
    page.get_by_role("button", name="Start").click()


def open_session(page, app):
    with page.context.expect_page() as opened:
        page.locator("article", has_text=app).get_by_role("button", name="Open").click()
    return opened.value


def run_cell(notebook, code):
    notebook.locator(".jp-Notebook .cm-content").last.fill(code)
    cells = notebook.locator(".jp-OutputArea-output")
    before = cells.count()
    notebook.keyboard.press("Shift+Enter")
    return cells.nth(before).inner_text().strip()


def test_site_yml_builds_it_with_no_rerun_changing_anything(cluster):
    assert cluster.site("--check", "--diff").succeeded().changed == {"head", "c01"}
    cluster.site().succeeded()
    assert cluster.site().succeeded().changed == set()
    as_root = cluster.root("head", "ps --user=root --format=args | grep -E '^nginx|muster portal r[u]n'")
    assert as_root.endswith("portal run helper") and "\n" not in as_root


def test_a_user_logs_in_by_keyboard_and_is_offered_only_what_they_can_get(page):
    page.goto("/jobs")
    page.get_by_label("Name").fill("researcher")
    page.keyboard.press("Tab")
    page.keyboard.type(PASSWORD)
    page.keyboard.press("Enter")
    page.get_by_text("None yet. Choose an app above").wait_for()
    page.get_by_role("link", name="JupyterLab").click()
    page.get_by_text("up to 12").wait_for()
    assert page.get_by_label("Where").locator("option").all_inner_texts() == ["batch, charged to physics"]
    assert (page.get_by_label("Cores").get_attribute("max"), page.get_by_label("GPUs").is_visible()) == ("4", False)


def test_a_cell_runs_on_a_compute_node_with_no_token_in_a_url_and_nothing_readable_on_the_wire(cluster, page):
    urls = []
    page.context.on("request", lambda request: urls.append(request.url))
    for app in ("JupyterLab", "Desktop", "Studio"):
        start(page, app)
    page.locator("article", has_text="JupyterLab").get_by_text("Ready").wait_for()
    door = cluster.user("grep -ohP '\"door\": \\K\\d+' ~/.muster/apps/jupyterlab-*/connection.json")
    with recorded(cluster, "c01", ["20000-20999"], "head", int(door)) as seen:
        notebook = open_session(page, "JupyterLab")
        notebook.on("websocket", lambda socket: urls.append(socket.url))
        notebook.locator('.jp-LauncherCard[data-category="Notebook"]').first.click()
        notebook.get_by_text("| Idle").wait_for()
        # One text, since the kernel may send print's arguments apart.
        said = run_cell(notebook, "import socket; kept = 42; print('This runs on ' + socket.gethostname())")
        assert said == "This runs on c01"
    token = cluster.user("cd ~/.muster/apps; muster app connect jupyterlab-* | grep -oP 'Password: \\K.*'")
    assert any(url.startswith("wss://head/c01/") for url in urls)
    assert [url for url in urls if token in url] == []
    assert [each for each in (token, "This runs on", "HTTP/1.1") if each in seen[0]] == []


def test_a_desktop_and_an_app_of_scows_open(page):
    desktop = open_session(page, "Desktop")
    desktop.get_by_text("Connected", exact=True).wait_for()
    colours = "c => new Set(new Uint32Array(c.getContext('2d').getImageData(0, 0, c.width, c.height).data.buffer)).size"
    eventually(lambda: desktop.locator("canvas").first.evaluate(colours) > 100)
    desktop.close()
    studio = open_session(page, "Studio")
    assert studio.locator("pre").inner_text() == "The workbench at /"
    studio.close()
    assert re.search(r"7 h 5\d min left", page.locator("article", has_text="Studio").inner_text())
    page.screenshot(path=PICTURES / "portal-apps.png")
    for app in ("Studio", "Desktop"):
        page.locator("article", has_text=app).get_by_role("button", name="Stop").click()
        page.locator("article", has_text=app).get_by_text("Ended").wait_for()


def test_a_script_is_uploaded_and_submitted_and_says_why_it_waits_what_it_prints_and_what_it_used(cluster, page):
    page.goto("/files")
    files = [
        {"name": name, "mimeType": "text/html", "buffer": SCRIPT.encode()} for name in ("run.sh", f"{AS_HTML}.html")
    ]
    page.locator("[type=file]").set_input_files(files)
    with page.expect_download() as download:
        page.get_by_role("link", name=f"{AS_HTML}.html").click()
    assert download.value.path().read_text() == SCRIPT
    page.locator("tr", has_text="run.sh").get_by_role("link", name="Submit").click()
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("You hold it").wait_for()
    job = page.url.rpartition("=")[2]
    assert AS_HTML in page.locator("h1").inner_text()
    cluster.user(page.locator(".notice code").inner_text())
    page.locator("#output", has_text=f"step one on c01 {AS_HTML}").wait_for()
    cluster.user("touch go")
    page.locator("#output", has_text="step two").wait_for()
    page.get_by_text("#SBATCH --time=").wait_for()
    assert re.fullmatch(r"\d+%", page.locator(".card", has_text="of 1 CPU").locator(".figure").inner_text())
    page.goto("/jobs")
    page.locator("tr", has_text=AS_HTML).get_by_role("link", name=job).wait_for()
    assert "ran" not in page.title()


def test_an_array_with_a_failed_task_is_not_called_a_success(page):
    page.goto("/submit")
    script = "#SBATCH --array=1-3 --mem=50 --time=5\necho task $SLURM_ARRAY_TASK_ID; exit $((SLURM_ARRAY_TASK_ID == 2))"
    page.get_by_label("Or write it here").fill(script)
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("1 task did not complete").wait_for()
    page.locator("h1", has_text="Failed").wait_for()
    page.locator("#output", has_text="task 2").wait_for()


def test_a_job_with_no_time_under_a_budget_is_told_to_give_one(cluster, page):
    job = cluster.user("sbatch --parsable --mem=50 --output=/dev/null --wrap true")
    page.goto(f"/job?id={job}")
    page.get_by_text("has no --time as endless").wait_for()
    cluster.user(page.locator(".notice code").inner_text())
    page.locator("h1", has_text="Completed").wait_for()


def test_a_script_from_the_form_is_cancelled_and_every_page_fits_a_phone(cluster, page, window):
    page.goto("/submit")
    page.get_by_label("Or write it here").fill("#SBATCH --job-name=relax-7 --begin=now+1day\nsleep 600")
    page.get_by_role("button", name="Submit").click()
    page.get_by_text("It may not start before").wait_for()
    phone = window(
        viewport={"width": 390, "height": 640}, color_scheme="dark", storage_state=page.context.storage_state()
    )
    for path, words in {
        "/apps": "JupyterLab",
        "/app?id=jupyterlab": "Folder to open",
        "/files": "run.sh",
        "/usage": "of 1000.0 cpu hours left",
        "/cluster": "1 running, 1 waiting",
        "/jobs": "It may not start before",
    }.items():
        phone.goto(path)
        phone.get_by_text(words).first.wait_for()
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390, path
    phone.screenshot(path=PICTURES / "portal-phone.png")
    phone.locator("tr", has_text="relax-7").get_by_role("button", name="Cancel").click()
    eventually(lambda: "relax-7" not in cluster.user("squeue --format=%j"))
    phone.close()


def test_someone_with_only_a_key_logs_in_by_a_link_that_works_once(cluster, page, window):
    def followed(visitor, link):
        visitor.goto(link)
        visitor.get_by_role("button", name="Log in").click()
        visitor.wait_for_selector("nav, [role=alert]")
        return visitor.locator("body").inner_text()

    first, second = window(), window()
    link = cluster.lab.ssh("head", "muster portal login", "keyholder").stdout.strip()
    assert "keyholder" in followed(first, link)
    assert "This link has been used" in followed(second, link)
    link = cluster.lab.ssh("head", "muster portal login", "mallory").stdout.strip()
    assert "last used by someone else" in followed(page, link)
    first.close()
    second.close()


def test_an_open_notebook_keeps_its_connection_through_site_yml_a_new_certificate_and_a_restart(cluster, page):
    (notebook,) = (each for each in page.context.pages if "/lab" in each.url)
    reconnections = []
    notebook.on("websocket", lambda socket: reconnections.append(socket.url))
    cluster.variables |= {"portal_upload_megabytes": 20, "portal_login_hours": 11}
    cluster.variables["certificates_names"] = [*cluster.variables["certificates_names"], "portal.example.org"]
    summary = cluster.site().succeeded().summary
    assert all(words in summary for words in ("a new certificate", "reload muster-portal-nginx", "restart"))
    cluster.root("head", "systemctl restart muster-portal muster-portal-helper")
    served = cluster.root("head", "openssl s_client -connect localhost:443 </dev/null | openssl x509 -noout -text")
    assert "portal.example.org" in served
    assert (run_cell(notebook, "print(kept)"), reconnections) == ("42", [])


def test_while_the_controller_is_down_pages_say_so_and_the_notebook_goes_on(cluster, page):
    (notebook,) = (each for each in page.context.pages if "/lab" in each.url)
    page.goto("/cluster")
    cluster.root("head", "systemctl stop slurmctld")
    page.get_by_text("controller does not answer").wait_for()
    assert notebook.evaluate("fetch(location.pathname.split('/lab')[0] + '/api').then(reply => reply.status)") == 200
    cluster.root("head", "systemctl start slurmctld")
    page.get_by_text("Free nodes").wait_for()
