"""Carries an operator's exception to whoever waits for its run. Only text crosses the C library,
so they are matched by message."""

from __future__ import annotations

import collections
import contextlib
import weakref

# Bounded, since nobody may ever wait. A claimed exception lives only as long as its error.
_offered: collections.deque[tuple[str, BaseException]] = collections.deque(maxlen=256)
_claimed: weakref.WeakValueDictionary[str, BaseException] = weakref.WeakValueDictionary()


def offer_cause(message: str, exception: BaseException) -> None:
    _offered.append((message, exception))


def _take(message: str) -> BaseException | None:
    for offer in reversed(_offered.copy()):
        if message.startswith(f"{offer[0]}\n"):
            with contextlib.suppress(ValueError, RuntimeError, IndexError):  # another thread's race
                _offered.remove(offer)
            return offer[1]
    earlier = _claimed.get(message)  # A run may be waited for twice.
    return earlier.__cause__ if earlier else None


def claim_cause(error: BaseException) -> BaseException:
    """What to raise for an operator's failure: `error` with its cause, or else Ctrl-C itself."""
    cause = _take(str(error))
    if isinstance(cause, KeyboardInterrupt):
        return cause
    if cause is not None:
        error.__cause__ = cause
        _claimed[str(error)] = error
    return error
