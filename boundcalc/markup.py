"""Text in which the mathematics is marked, so that LaTeX never has to guess where it is.

Both classes are ordinary strings to every other format. An f-string drops the marks.
"""

from collections.abc import Iterable


class Math(str):
    """A formula or a number, in the notation of the options, as in n^(-1/2) or 1.5e-7."""


class Prose(str):
    """A phrase made of parts, each of which is plain text, `Math` or further `Prose`."""

    parts: tuple[str, ...]

    def __new__(cls, *parts: str) -> "Prose":
        phrase = super().__new__(cls, "".join(parts))
        phrase.parts = parts
        return phrase


def marked(phrase: str) -> Prose:
    """One of our own phrases, with its mathematics between dollar signs. Never pass a user's text."""
    pieces = enumerate(phrase.split("$"))
    return Prose(*(Math(piece) if place % 2 else piece for place, piece in pieces))


def joined(separator: str, parts: Iterable[str]) -> Prose:
    """`separator.join(parts)`, with the marks kept."""
    separated = [piece for part in parts for piece in (separator, part)]
    return Prose(*separated[1:])
