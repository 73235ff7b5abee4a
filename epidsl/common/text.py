"""Bytes to text, for specs and data files alike."""

import codecs


def decode(content: bytes) -> tuple[str, str] | None:
    """The text and Python's name for its encoding, or None if the bytes are not text."""
    if content.isascii() and b"\0" not in content:
        return content.decode(), "utf-8"
    import chardet

    # A table's only accent may be in its last row, so all of it is examined.
    encoding = chardet.detect(content, max_bytes=len(content), prefer_superset=True, compat_names=False)["encoding"]
    try:
        return None if encoding is None else (content.decode(encoding), codecs.lookup(encoding).name)
    except UnicodeDecodeError:
        return None
