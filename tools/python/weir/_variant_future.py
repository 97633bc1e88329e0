"""The result of submitting to a model whose run may have to be unpacked, or tried again."""

from __future__ import annotations

import concurrent.futures
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from weir._future import Future

if TYPE_CHECKING:
    from weir._model import Variant
    from weir._program import Outputs

    Attempt = tuple[Variant, Future[Outputs]]


class VariantFuture(Future["Outputs"]):
    """Follows each attempt in turn. `retry` starts the next one, or raises the error."""

    def __init__(self, first: Attempt, retry: Callable[[Exception, Variant], Attempt]) -> None:
        super().__init__()
        self._retry = retry
        self._unfollowed: dict[object, Variant] = {}
        self._watch(*first)

    def _watch(self, variant: Variant, attempt: Future[Outputs]) -> None:
        self._unfollowed[attempt] = variant
        self._attempt = attempt
        attempt.add_done_callback(self._follow)
        if self._is_cancelling:
            attempt.cancel()

    def _follow(self, attempt: concurrent.futures.Future[Outputs]) -> None:
        """Only the first caller acts on an attempt that has ended."""
        variant = self._unfollowed.pop(attempt, None)
        if not variant:
            return
        if attempt.cancelled():
            self._is_cancelling = True
            self._set_cancelled()
            return
        try:
            failure = attempt.exception()
            if isinstance(failure, Exception):
                self._watch(*self._retry(failure, variant))
                return
            outputs = variant.results_from(attempt.result())
        except Exception as error:
            self.set_exception(error.with_traceback(None))
        else:
            self.set_result(outputs)

    def cancel(self) -> bool:
        if self.done():
            return self.cancelled()
        self._is_cancelling = True
        return self._attempt.cancel() or self._attempt.cancelled()

    def _wait(self, timeout: float | None) -> None:
        """It follows for itself, since the child of a fork has lost the callbacks."""
        start = time.monotonic()

        def time_left() -> float | None:
            return timeout and max(timeout - (time.monotonic() - start), 0)

        attempt = None
        while attempt is not self._attempt and not self.done():
            attempt = self._attempt
            if not attempt.cancelled():
                attempt._wait(time_left())
            if attempt.done():
                self._follow(attempt)
        concurrent.futures.wait([self], time_left())
        super()._wait(0)
