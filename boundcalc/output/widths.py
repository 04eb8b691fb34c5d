"""Fitting the columns of a table into the room there is, in any unit of width."""

from collections.abc import Sequence


def column_groups(widths: Sequence[float], keys: int, room: float, gap: float) -> list[list[int]]:
    """The columns of each part of a table. Every part repeats the first `keys` columns, and has one more."""
    leading = list(range(min(keys, len(widths) - 1)))
    groups = [leading]
    for column in range(len(leading), len(widths)):
        if groups[-1] != leading and sum(widths[c] + gap for c in groups[-1]) + widths[column] > room:
            groups.append(leading)
        groups[-1] = [*groups[-1], column]
    return groups


def shared_out(least: Sequence[float], most: Sequence[float], room: float) -> list[float]:
    """Widths that sum to at most `room`. The widest give way first, down to `least` if that will do."""
    floors = least if sum(least) <= room else [0] * len(least)

    def capped(cap: float) -> list[float]:
        return [max(floor, min(width, cap)) for floor, width in zip(floors, most, strict=True)]

    cap = int(room)
    while cap > 0 and sum(capped(cap)) > room:
        cap -= 1
    return capped(cap)
