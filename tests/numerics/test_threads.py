"""The caller's BLAS threads come back, however our blocks overlap."""

import numpy  # noqa: F401 (it loads BLAS)
from threadpoolctl import threadpool_info, threadpool_limits

from boundcalc.numerics.threads import single_threaded_algebra


def blas_threads():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blocks_that_end_in_the_order_in_which_they_began():
    with threadpool_limits(2, user_api="blas"):
        first, second = single_threaded_algebra(), single_threaded_algebra()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() == {1}
        second.__exit__(None, None, None)
        assert blas_threads() == {2}
