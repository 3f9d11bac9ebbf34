"""Single sign-on through the real oauth2-proxy."""

from lab.hosts import CHECKOUT
from lab.podman import podman
from lab.portal import browser_for

VARIABLES = {
    "portal_name": "head",
    "portal_sso_issuer": "http://head:8900",
    "portal_sso_client_id": "portal",
    "portal_sso_client_secret": "hush-client",
    "portal_sso_domain": "example.org",
}


def test_only_a_user_of_the_cluster_in_the_right_domain_gets_in(cluster):
    cluster.login = "head"
    cluster.site(variables=VARIABLES).refused("head has no /usr/local/bin/oauth2-proxy")
    podman("cp", str(CHECKOUT / ".venv/sso/bin/oauth2-proxy"), f"{cluster.lab.container('head')}:/usr/local/bin/")
    cluster.install_stand_in("head", "openid_issuer.py", "/opt/issuer")
    cluster.root("head", "systemd-run /opt/issuer")
    assert "hush-client" not in cluster.site("--diff", "-vvv", variables=VARIABLES).succeeded().output
    assert cluster.site(variables=VARIABLES).succeeded().changed == set()
    assert "hush-client" not in cluster.root("head", "ps -e --format=args")

    with browser_for(cluster) as window:

        def signed_on(name):
            page = window()
            page.goto("/")
            page.get_by_role("link", name="Use single sign-on").click()
            page.get_by_label("Who").fill(name)
            page.keyboard.press("Enter")
            page.wait_for_selector("nav, [role=alert]")
            return page.locator("body").inner_text()

        assert "You have no job in the queue" in signed_on("researcher@example.org")
        for name in ("researcher@elsewhere.org", "researcher", "root@example.org", "stranger@example.org"):
            assert "nobody who may log in here" in signed_on(name)
