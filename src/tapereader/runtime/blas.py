"""One thread for BLAS, while each of our own threads works on small products of its own."""

from functools import cache

from threadpoolctl import ThreadpoolController

from tapereader.runtime.host import SharedSetting


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (loads the BLAS that Numba calls, so that it can be limited)

    return ThreadpoolController()


one_blas_thread = SharedSetting(lambda: _libraries().limit(limits=1, user_api="blas"))
