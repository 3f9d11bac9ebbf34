import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.clock import Clock
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._core.runner import Reply
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.client import Slurm
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.installation import Installation
from ansible_collections.muster.hpc.plugins.module_utils._drivers.slurm.token import Token, TokenSource
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import InstantClock, ScriptedRunner, fake_prefix


class Controller:
    def __init__(self, folder, clock):
        self.clock, self.issued, self.key, self.failures = clock, 0, "key1", 0
        self.slurm = Slurm(Installation(ScriptedRunner(scontrol=self.scontrol), fake_prefix(folder, ["scontrol"])))
        self.cache = folder / "cache" / "token"

    def scontrol(self, arguments, environment):
        if arguments[0] != "token":
            return Reply(0 if environment["SLURM_JWT"].endswith(self.key) else 1)
        if self.failures:
            self.failures -= 1
            return Reply(1, stderr="Unable to contact slurm controller")
        self.issued += 1
        asked = dict(each.split("=") for each in arguments[1:])
        claims = {"sun": asked["username"], "exp": int(self.clock.now()) + int(asked["lifespan"]), "n": self.issued}
        return (
            f"SLURM_JWT=head.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.{self.key}\n"
        )

    def token(self, user="researcher", dry_run=False, **options):
        return TokenSource(self.slurm, self.clock, user, **options).result(self.cache, dry_run)


@pytest.fixture(name="controller")
def controller_with_a_cached_token(tmp_path):
    controller = Controller(tmp_path, InstantClock())
    controller.token()
    return controller


def test_it_is_reused_until_the_margin_before_its_own_expiry(controller):
    controller.clock.sleep(1739)
    assert controller.token(lifespan=99999)["cached"]
    controller.clock.sleep(1)
    assert not controller.token()["cached"]


@pytest.mark.parametrize(
    "content", ["", "{", "[]", '{"format": 2, "token": "a.b.c"}', '{"format": 1, "token": 5}', "[" * 9999]
)
def test_a_damaged_cache_is_replaced(controller, content):
    controller.cache.write_text(content)
    assert controller.token()["changed"]
    assert controller.token()["cached"]


def test_another_users_token_is_replaced(controller):
    assert Token.read(controller.token("other")["token"]).user == "other"


def test_a_refused_token_is_replaced(controller):
    controller.key = "key2"
    assert controller.token()["token"].endswith("key2")


def test_a_token_that_others_could_read_is_replaced(controller):
    controller.cache.chmod(0o644)
    assert controller.token()["changed"]
    assert controller.cache.stat().st_mode & 0o777 == 0o600


def test_retries_end_with_slurms_words(controller):
    controller.failures = 3
    assert controller.token("a")["token"]
    controller.failures = 4
    with pytest.raises(MusterError, match=r"after 4 tries.*Unable to contact"):
        controller.token("b")


def test_check_mode_makes_no_token(controller):
    result = controller.token("other", dry_run=True)
    assert (result["changed"], "token" in result, controller.issued) == (True, False, 1)


def test_callers_at_the_same_time_share_one_token(tmp_path):
    controller = Controller(tmp_path, Clock())
    with ThreadPoolExecutor(8) as pool:
        tokens = set(pool.map(lambda number: controller.token()["token"], range(8)))
    assert (len(tokens), controller.issued) == (1, 1)


@given(st.text("ae30.=-", max_size=20))
def test_text_with_no_claims_is_no_token(text):
    assert Token.read(text) is None
