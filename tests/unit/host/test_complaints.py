from ansible_collections.muster.hpc.plugins.module_utils._host.systemd import Systemd
from stand_ins.machine import InstantClock, ScriptedRunner

LAST_WORDS = "error: Parsing error at unrecognized key: PurgeJobAftr\nfatal: Could not open/read/parse slurmdbd.conf\n"
OF_SYSTEMD = "slurmdbd.service: Main process exited, code=exited, status=1/FAILURE\n"


def said(of_the_unit):
    def journalctl(arguments, environment):
        return {"--unit=slurmdbd": of_the_unit, "--identifier=slurmdbd": LAST_WORDS}.get(arguments[-1], "")

    return Systemd(ScriptedRunner(journalctl=journalctl), InstantClock()).complaints_from_now("slurmdbd")()


def test_a_daemon_that_ended_before_the_journal_read_its_words_is_quoted():
    assert said(OF_SYSTEMD) == " | ".join(LAST_WORDS.splitlines())


def test_words_that_the_journal_has_under_the_unit_too_are_quoted_once():
    assert said(LAST_WORDS + OF_SYSTEMD) == " | ".join(LAST_WORDS.splitlines())
