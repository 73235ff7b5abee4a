"""Users' text made safe to show, and its width when shown."""

import unicodedata

# Controls, invisible formatting (which can reorder a line), lone surrogates, and line and paragraph separators.
_UNPRINTABLE = ("Cc", "Cf", "Cs", "Zl", "Zp")
_JOINERS = "\u200c\u200d"


def printable(text: str) -> str:
    """Users' text with whatever a terminal would act on written as an escape."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNPRINTABLE and c not in _JOINERS else c for c in text)


def width(text: str) -> int:
    """The terminal cells that the text fills."""
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)
