"""Refuse a simulation that would not fit in memory, before it starts."""

import os
from contextlib import suppress
from pathlib import Path

from boundcalc.errors import InputError

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_ASSUMED = 16 * 10**9  # where the system does not tell
_UNITS = ("bytes", "kB", "MB", "GB", "TB", "PB")


def memory_bytes() -> int:
    """The least of the machine's memory, the container's limit and the process's."""
    sizes = []
    with suppress(AttributeError, ValueError, OSError):
        sizes.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    for path in _CONTAINER_LIMITS:
        with suppress(ValueError, OSError):
            sizes.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        sizes.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    return min((size for size in sizes if size > 0), default=_ASSUMED)


def require_memory(doubles: int, way_out: str, option: str = "--d") -> None:
    needed, present = 8 * doubles, memory_bytes()
    if needed > present:
        raise InputError(
            f"the simulation would need about {in_units(needed)} of memory, and there is "
            f"{in_units(present)}; {way_out}",
            option=option,
        )


def in_units(count: int) -> str:
    step = min((len(str(count)) - 1) // 3, len(_UNITS) - 1)
    return f"{float(f'{count / 1000**step:.3g}'):g} {_UNITS[step]}"
