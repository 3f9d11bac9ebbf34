"""Which settings a manual describes, and the values for one that the table lacks."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sweep import trials
from sweep.manuals import Setting, settings_in

NAMES = st.from_regex(r"[A-Z][A-Za-z0-9]{1,12}", fullmatch=True)


def paragraph(tag, text="Words.", values=()):
    inner = "".join(f".TP 2\n\\fB{each}\\fR\nA value.\n.IP\n" for each in values)
    return f".TP\n\\fB{tag}\\fR\n{text}\n" + (f".RS\n{inner}.RE\n" if values else "") + ".IP\n\n"


def found(roff, manual="slurm.conf"):
    return [(each.section, each.name) for each in settings_in(manual, roff)]


@given(st.dictionaries(NAMES, st.lists(NAMES, max_size=3), max_size=6))
def test_every_setting_is_found_and_none_of_its_values(settings):
    roff = '.SH "PARAMETERS"\n' + "".join(paragraph(name, values=values) for name, values in settings.items())
    assert found(roff) == [("slurm.conf", name) for name in settings]


@given(st.lists(st.sampled_from([".TP", ".RS", ".RE", ".SH", '.SH "PARAMETERS"', ".", ""]) | NAMES | st.text()))
def test_any_text_gives_only_names(lines):
    assert all(name[0].isupper() and name.isidentifier() for section, name in found("\n".join(lines)))


def test_the_heading_says_which_line_a_setting_belongs_on():
    headings = ("NODE", "DOWN NODE", "PARTITION", "NEW THING")
    roff = "".join(f'.SH "{each} CONFIGURATION"\n{paragraph("State")}' for each in headings)
    assert [section for section, name in found(roff)] == ["node", "DownNodes", "partition", "NewThing"]


@pytest.mark.parametrize(
    ("manual", "heading"), [("slurm.conf", "PROLOG AND EPILOG SCRIPTS"), ("gres.conf", "EXAMPLES")]
)
def test_other_lists_hold_no_setting(manual, heading):
    assert found(f'.SH "{heading}"\n{paragraph("SLURM_JOB_ID")}', manual) == []


def test_a_tag_may_show_the_form_of_its_value():
    roff = '.SH "TASK/CGROUP PLUGIN"\n.TP\n\\fBConstrainCores\\fR=\\fI<yes|no>\\fR\nA comma\\-separated\nlist.\n'
    assert settings_in("cgroup.conf", roff) == [
        Setting("cgroup.conf", "ConstrainCores", "=<yes|no> A comma-separated list.")
    ]


def test_an_indent_that_never_ends_hides_no_setting():
    unended = paragraph("SlurmdParameters", values=["allow_ecores"]).replace(".RE\n", "")
    roff = f'.SH "PARAMETERS"\n{unended}{paragraph("SlurmdDebug", values=["Quiet"])}{paragraph("SlurmdPort")}'
    assert [name for section, name in found(roff)] == ["SlurmdParameters", "SlurmdDebug", "SlurmdPort"]


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("FutureTimeout", "In seconds. The default value is 300 seconds.", ["300", "1"]),
        ("FutureSwitch", "=<yes|no> Turns it on.", ["no", "yes"]),
        ("FutureProlog", "A program.", ["/opt/sweep/ok", "/opt/sweep/fail"]),
        ("FutureFile", "Where it is written.", ["/opt/sweep/dir/guessed", "/opt/sweep/missing/guessed"]),
        ("FutureType", 'The plugin, such as "future/plain".', ["future/plain", "future/missing"]),
    ],
)
def test_a_setting_that_the_table_lacks_is_swept_with_guessed_values(name, text, values):
    made = trials.of_settings([Setting("slurm.conf", name, text)])
    assert [(each.order["value"]["value"], each.is_guessed) for each in made] == [(each, True) for each in values]
