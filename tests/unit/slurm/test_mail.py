"""A job's name and addresses stay text. The scenario slurm_options sends through a real SMTP server."""

import email

import pytest
from ansible_collections.muster.hpc.plugins.module_utils._core.errors import MusterError
from ansible_collections.muster.hpc.plugins.module_utils._families.slurm import mail
from hypothesis import given
from hypothesis import strategies as st
from stand_ins.machine import ScriptedRunner


def handed_to_sendmail(subject, to):
    handed = []
    runner = ScriptedRunner(sendmail=lambda arguments, given: handed.append((arguments, given["stdin"])) or "")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(mail.shutil, "which", lambda name, path: name)
        patch.setattr(mail.socket, "getfqdn", lambda: "head.example.org")
        mail.send(subject, to, "", "slurm@example.org", {"SLURM_JOB_NAME": subject}, runner)
    return handed[0][0], email.message_from_string(handed[0][1])


@given(st.text("a:\r\n\x85\u2028é ", max_size=8))
def test_a_jobs_name_adds_no_header_and_the_sites_own_mail_system_is_used(noise):
    arguments, message = handed_to_sendmail(f"x{noise}\nBcc: eve@example.org", "ann, bob@example.org")
    assert (arguments[-3:], message["Bcc"]) == (["--", "ann", "bob@example.org"], None)


@pytest.mark.parametrize("to", ["", "-oQ/tmp", "ann,|program", "/etc/file", "ann\nBcc: eve"])
def test_what_is_no_address_gets_no_mail(to):
    with pytest.raises(MusterError, match="No mail is sent"):
        handed_to_sendmail("x", to)
