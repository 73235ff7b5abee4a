"""Bytes to text, for specs and data files alike."""

from charset_normalizer import from_bytes

# Left free to choose any encoding, the detector takes GBK for Korean.
ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp932", "cp1252"]


def decode(content: bytes) -> tuple[str, str] | None:
    """The text and its encoding, or None if the bytes are not text."""
    match = from_bytes(content, cp_isolation=ENCODINGS).best()
    return None if match is None else (str(match), match.encoding)
