"""Bytes to text, for data files and problem files alike."""

from boundcalc.errors import InputError


def decode(data: bytes, name: str) -> tuple[str, str]:
    """The text, and the name of its encoding."""
    from charset_normalizer import from_bytes  # Slow to import, and arrays need none of it.

    # Tables are not prose, so the library's scores for language are switched off: they can prefer
    # Windows-1252 to valid UTF-8. What remains is the byte-order mark and validity.
    match = from_bytes(
        data,
        cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"],
        preemptive_behaviour=False,
        steps=1,
        chunk_size=1,
        threshold=100.0,
        language_threshold=2.0,
    ).best()
    if match is None or str(match).count("\0") > len(data) / 8:
        raise InputError(
            f"{name} is neither text in UTF-8 or Windows-1252, nor in UTF-16 or UTF-32 with a byte-order "
            "mark. Save it as UTF-8 text."
        )
    return str(match).lstrip("\ufeff"), match.encoding
