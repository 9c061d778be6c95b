import gettext
import string
from pathlib import Path

import pytest

import mdata.converters
import mdata.pages
from mdata.core.folding import LEAKS_STAMP
from mdata.pages import charts
from mdata.pages.language import choose_language, listing, tr, translated
from mdata.scoring.evaluation import warnings

PAGES = Path(mdata.pages.__file__).parent


def fields(message):
    return {(name, spec) for _, name, spec, _ in string.Formatter().parse(message) if name}


def test_every_message_is_in_the_compiled_catalogue_as_it_is_in_the_written_one():
    pytest.importorskip("babel")
    from babel.messages import extract, pofile

    methods = [("**.py", "python"), ("**.html", "jinja2")]
    found = [
        entry
        for folder in (PAGES.parent, Path(mdata.converters.__file__).parent)  # a link, which Babel does not follow
        for entry in extract.extract_from_dir(folder, methods, {"**.html": {"silent": "false"}}, keywords={"tr": None})
    ]
    messages = {message for _, _, message, *_ in found}
    with (PAGES / "locale/zh/LC_MESSAGES/mdata.po").open("rb") as file:
        written = {entry.id: entry.string for entry in pofile.read_po(file) if entry.id and entry.string}
    assert messages == written.keys()
    compiled = gettext.translation("mdata", PAGES / "locale", ["zh"])
    assert {message: compiled.gettext(message) for message in messages} == written
    assert [message for message in messages if fields(message) != fields(written[message])] == []


def test_a_text_is_english_until_a_page_shows_it_and_users_words_are_never_translated():
    text = tr("Errors: {errors}.", errors=listing([tr("missed"), "background", "{x}"]))
    assert text == translated(text, "en") == "Errors: missed, background, {x}."
    assert translated(text, "zh") == "错误：漏检，background，{x}。"
    assert warnings(allow_leaks=True, stale=False) == [LEAKS_STAMP]


@pytest.mark.parametrize(
    ("variable", "system", "asked", "language"),
    [
        ("zh_CN.UTF-8", "C", None, "zh"),
        ("zh_CN.UTF-8", "C", "en", "en"),
        ("es_PE.UTF-8", "C", None, "en"),
        ("", "Chinese (Simplified)_China.936", None, "zh"),
        ("", "English_Australia.1252", "zh", "zh"),
    ],
)
def test_the_language_is_the_systems_unless_one_is_asked_for(monkeypatch, variable, system, asked, language):
    for name in ("LANGUAGE", "LC_ALL", "LC_MESSAGES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LANG", variable)
    monkeypatch.setattr("locale.setlocale", lambda _: system)
    assert choose_language(asked) == language


def test_a_chart_says_when_it_leaves_lines_out():
    chart = charts.chart("", "", {str(number): [(0, 0), (1, 1)] for number in range(12)})
    assert (len(chart.lines), chart.note) == (10, "The chart shows 10 of 12.")
