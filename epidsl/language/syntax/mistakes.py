"""Words for the mistakes that people make while typing a spec."""

from __future__ import annotations

import re
import unicodedata
from datetime import datetime

from lark import Token

from epidsl.common.diagnostics import Code, Span, SpecError, fault
from epidsl.language.syntax import tree

_CHINESE_KEYBOARD = {"“": '"', "”": '"', "‘": '"', "’": '"', "「": '"', "」": '"', "。": ".", "、": ",", "【": "[", "】": "]",
                     "《": "<", "》": ">", "·": "`", "—": "-"}  # fmt: skip
_CHARACTER_HINTS = {
    "'": 'text goes in double quotes, as in "text"',
    '"': "text must end with a double quote on the same line",
    "`": "a quoted name must end with a backtick on the same line",
    "&": "write `and`",
    "|": "write `or`, or `|>` for a pipe",
    "!": "write `not`, or `!=` to compare",
    ":": "a setting is `name = value`, and a range is `1..6`",
    ";": "separate settings with commas or line breaks",
    "%": "a percentage has no space, as in 20%, and the pipe is `|>`",
    "$": "a table's column is `table.column`",
    "–": "type a plain minus, `-`",
    "−": "type a plain minus, `-`",
}
_ARITHMETIC_DATE = re.compile(
    r"(1[5-9]|2[01])\d\d(([/-])\d\d?\3\d\d?|-(1[5-9]|2[01])\d\d|-[1-9]|/0[1-9])|\d\d?([/-])\d\d?\5(19|20)\d\d"
)


def stray_character(character: str, span: Span) -> SpecError:
    plain = _CHINESE_KEYBOARD.get(character, unicodedata.normalize("NFKC", character))
    if plain != character and plain.isascii():
        wanted = "an ordinary space" if plain.isspace() else f"`{plain}`"
        hint = f"type {wanted}, with the keyboard in English (half-width) mode"
        return fault(Code.FULL_WIDTH, f"`{character}` is full-width or typographic punctuation", span, hint)
    hint = _CHARACTER_HINTS.get(character, "a name with unusual characters goes in backticks, as in `Country/Region`")
    return fault(Code.SYNTAX, f"unexpected character {character!r}", span, hint)


def unclosed_bracket(bracket: Token, span: Span) -> SpecError:
    closing = {"(": ")", "[": "]", "{": "}"}[bracket]
    return fault(Code.SYNTAX, f"this `{bracket}` is never closed", span, f"add `{closing}` at the end of its contents")


def unexpected_token(token: Token, previous: Token | None, span: Span | None) -> SpecError:
    after = previous.type if previous else "_NL"
    if "DOT" in (token.type, after):
        hint = "a decimal point has digits on both sides, as in 0.5; a table's column is `table.column`"
    elif token.type in ("$END", "_NL"):
        hint = "a declaration is `KIND NAME = EXPRESSION`"
    elif token.type == "EQUAL":
        hint = "a declaration is `KIND NAME = EXPRESSION`, and a comparison is `==`"
    elif token.type == "TILDE":
        hint = "`~` follows a name inside `equations { .. }`, as in `beta ~ normal(2, 1)`"
    elif token.type == after == "STAR":
        hint = "a power is `^`"
    elif token.type == "COMPARE":
        hint = "a declaration uses `=`, and two comparisons are joined by `and`"
    elif after in ("NUMBER", "DATE") and token.type == "NAME":
        hint = "a duration is 30min, 2h, 7d or 2w; a name that starts with a digit goes in backticks"
    elif token.type in ("NAME", "NUMBER", "TEXT"):
        hint = "is a comma or an operator missing? A name with spaces goes in backticks"
    else:
        hint = "check the brackets and commas before it"
    message = "the line ends too early" if token.type in ("$END", "_NL") else f"unexpected `{token[:40]}`"
    return fault(Code.SYNTAX, message, span, hint)


def refuse_invalid_date(constant: tree.Constant) -> None:
    if constant.kind != "date":
        return
    try:
        datetime.fromisoformat(constant.text + "-01" * (len(constant.text) == len("2020-03")))
    except ValueError:
        hint = "a date is year-month-day, a range is `a..b`, and a subtraction takes spaces"
        raise fault(Code.BAD_DATE, f"`{constant.text}` is not a date", constant.span, hint) from None


def refuse_arithmetic_date(node: tree.Binary) -> None:
    span = node.span
    if span.line != span.end_line or span.end_column - span.column > len("2020/03/11"):
        return
    typed = span.source_line[span.column - 1 : span.end_column - 1]
    if _ARITHMETIC_DATE.fullmatch(typed):
        hint = "write a date as 2020-03-11 and a range as 2001..2006; for arithmetic, put spaces around the operator"
        raise fault(Code.BAD_DATE, f"`{typed}` looks like a date or a range, but is arithmetic", span, hint)
