"""The result of submitting to a model whose run may have to be unpacked, or tried again."""

from __future__ import annotations

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from weir._future import Future

if TYPE_CHECKING:
    from weir._model import Variant
    from weir._program import Outputs


class VariantFuture(Future):
    """Follows the future of each attempt in turn."""

    def __init__(
        self,
        variant: Variant,
        feeds: Mapping[str, Any],
        after: Callable[[Exception, Variant, Mapping[str, Any]], Variant],
    ) -> None:
        super().__init__()
        self._feeds, self._after = feeds, after
        self._start(variant)

    def _start(self, variant: Variant) -> None:
        self._attempt = variant.program.submit(*variant.inputs_from(self._feeds))
        self._attempt.add_done_callback(lambda attempt: self._follow(variant, attempt))

    def _follow(self, variant: Variant, attempt: concurrent.futures.Future[Outputs]) -> None:
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            try:
                try:
                    outputs = variant.results_from(attempt.result())
                except Exception as error:
                    self._start(self._after(error, variant, self._feeds))
                    return
            except Exception as error:
                self.set_exception(error)
            else:
                self.set_result(outputs)

    def _wait(self, timeout: float | None) -> None:
        deadline = None if timeout is None else time.monotonic() + timeout
        attempt = None
        while attempt is not self._attempt:
            attempt = self._attempt
            attempt._wait(deadline and max(deadline - time.monotonic(), 0))
        concurrent.futures.wait([self], deadline and max(deadline - time.monotonic(), 0))
