"""Bytes to text, for specs and data files alike."""

from charset_normalizer import from_bytes

# Left free to choose any encoding, the detector takes GBK for Korean.
ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp932", "cp1252"]


def decode(content: bytes) -> tuple[str, str] | None:
    """The text and its encoding, or None if the bytes are not text."""
    # Tables are not prose: a guess at their language misleads, and much punctuation is no sign of a wrong encoding.
    match = from_bytes(content, cp_isolation=ENCODINGS, threshold=0.6, language_threshold=1.0).best()
    return None if match is None else (str(match), match.encoding)
