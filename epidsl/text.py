"""Bytes to text, for specs and data files alike."""

from charset_normalizer import from_bytes

# Left free to choose any encoding, the detector takes GBK for Korean.
ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp932", "cp1252"]


def decode(content: bytes) -> tuple[str, str] | None:
    """The text and its encoding, or None if the bytes are not text."""
    # Tables are not prose: a guess at their language misleads, and odd punctuation is no sign of a wrong encoding.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=20, language_threshold=1.0)
    # Other encodings are hardly ever valid UTF-8 by chance, however much tidier their reading looks.
    match = min(matches, key=lambda match: match.encoding != "utf_8", default=None)
    return None if match is None else (str(match), match.encoding)
