"""Names from a spec as names of files."""


def file_name(name: str) -> str:
    """A goal's or model's name as one safe part of a path."""
    return "".join(c if c.isalnum() or c in "_-" else "".join(f"%{byte:02X}" for byte in c.encode()) for c in name)
