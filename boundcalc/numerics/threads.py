"""Holding BLAS to one thread. Its limit is global to the process, and our callers may have threads."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


class _SharedLimit:
    """A limit that lasts until its last holder leaves, in whichever order the holders leave."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._limits = ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Limit BLAS to one thread: more would change its last digits, and compete with --jobs."""
        from threadpoolctl import threadpool_limits

        with self._lock:
            # Each holder sets the limit anew, since SciPy may have loaded its own BLAS in the meantime.
            self._limits.enter_context(threadpool_limits(1, user_api="blas"))
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limits.close()


single_threaded_algebra = _SharedLimit().held
