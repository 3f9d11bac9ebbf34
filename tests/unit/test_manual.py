"""The manual's examples, links and messages are the product's."""

import re

import pytest
from lab.cluster import Run
from lab.hosts import CHECKOUT

PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", *sorted(CHECKOUT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "hosts", sorted(CHECKOUT.glob("inventories/examples/*/hosts")), ids=lambda path: path.parent.name
)
def test_every_example_inventory_passes_every_check(hosts, tmp_path):
    check = "{muster.hpc._run: {part: describe, families: []}, vars: {muster_job: site}, run_once: true}"
    play = f"- {{hosts: all, gather_facts: false, tasks: [{check}]}}"
    (tmp_path / "check.yml").write_text(play)
    assert "WARNING" not in Run.of(["ansible-playbook", "-i", hosts, tmp_path / "check.yml"]).succeeded().output


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
        assert target.exists()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def test_every_message_under_troubleshooting_is_in_the_source():
    source = re.sub(r'"\s+f?"', "", "".join(path.read_text() for path in CHECKOUT.glob("plugins/**/*.py")))
    quoted = re.findall(r"(?m)^\| `([^`]+)` \|", (CHECKOUT / "docs/troubleshooting.md").read_text())
    assert len(quoted) > 20
    assert [text for text in quoted if text not in source] == []
