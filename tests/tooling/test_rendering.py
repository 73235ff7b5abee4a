import json

import pytest
from markdown_it import MarkdownIt

from epidsl.common.diagnostics import Code, Diagnostic, Span
from epidsl.tooling.blocks import Heading, Paragraph, Setting, Settings, as_markdown, as_terminal
from epidsl.tooling.rendering import FORMATS, as_text

FOUND = Diagnostic(
    Code.UNKNOWN_NAME, "100% wrong\x1b[2J", Span("a b,c.epi", 2, 10, 2, 12, "data 病é\u0301=\t发病 x"), "try\u202e this"
)


def test_the_caret_allows_for_wide_and_combining_characters_and_controls_are_harmless():
    assert as_text([FOUND]).split("\n") == [
        "a b,c.epi:2:10: error[E201]: 100% wrong\\x1b[2J",
        "    2 | data 病é\u0301= 发病 x",
        "      |          ^^^",
        "  hint: try\\u202e this",
    ]


def test_a_long_line_is_cut_around_the_caret():
    source, carets = as_text([Diagnostic(Code.SYNTAX, "", Span("a", 1, 5001, 1, 5002, "a" * 5000 + "?" + "b" * 5000))]).split(
        "\n"
    )[1:]
    assert len(source) < 300 and source.index("?") == carets.index("^")


def test_formats_for_programs():
    assert json.loads(FORMATS["json"]([FOUND]))["diagnostics"][0].items() >= {"code": "E201", "line": 2, "column": 10}.items()
    run = json.loads(FORMATS["sarif"]([FOUND, Diagnostic(Code.DATA_NOTE, "no place")]))["runs"][0]
    assert [rule["id"] for rule in run["tool"]["driver"]["rules"]] == ["E201", "N301"]
    assert run["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"] == {"uri": "a%20b%2Cc.epi"}
    assert FORMATS["github"]([FOUND]) == (
        "::error title=epidsl E201,file=a b%2Cc.epi,line=2,endLine=2,col=10,endColumn=12"
        "::100%25 wrong\\x1b[2J%0Ahint: try\\u202e this"
    )


@pytest.mark.parametrize("text", [
    "<b>x</b> &amp; *y* _z_ a_b", "[a](b) ![c](d) ~~e~~", "# a | b \\", "- a", "12. a", "> a", "a ` b", "---",
])  # fmt: skip
def test_users_text_stays_text_in_markdown(text):
    markdown = as_markdown([Heading(2, text), Paragraph(text), Settings((Setting("a", text, False, text),))])
    inline = [token.children for token in MarkdownIt("gfm-like", {"linkify": False}).parse(markdown) if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text", "code_inline"}
    assert ["".join(child.content for child in inline[at]) for at in (0, 1, -2, -1)] == [text] * 4


def test_mentions_and_links_are_inert_and_controls_do_not_reach_the_terminal():
    assert as_markdown([Paragraph("ask @team, see https://example.org")]) == "ask `@team,` see `https://example.org`"
    assert as_terminal([Paragraph("a\x1b[2Jb")]) == "a\\x1b[2Jb"


@pytest.mark.parametrize(("message", "written"), [
    ("`{` is not closed by } or {0}", "`{{` is not closed by }} or {{0}}"), ("[a](b) \\", r"\[a\](b) \\"), ("[4, 8]", "[4, 8]"),
])  # fmt: skip
def test_sarif_has_no_placeholder_or_link_by_accident(message, written):
    [result] = json.loads(FORMATS["sarif"]([Diagnostic(Code.SYNTAX, message)]))["runs"][0]["results"]
    assert result["message"]["text"] == written
