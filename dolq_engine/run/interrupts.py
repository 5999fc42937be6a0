"""Ctrl-C stops the work at once, but never the keeping of its result."""

import signal
import sys
import threading
from _thread import interrupt_main
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class _Handler:
    held = False
    received = False

    def __call__(self, *_: object) -> None:
        self.received = True
        if not self.held:
            raise KeyboardInterrupt


_handler: ContextVar[_Handler] = ContextVar("handler")


@contextmanager
def handled() -> Iterator[None]:
    """Take over the signals that raise `KeyboardInterrupt`, so that `hold` can take effect."""
    handler = _Handler()
    numbers = [
        number
        for number in (signal.SIGINT, signal.SIGTERM)
        if signal.getsignal(number) is signal.default_int_handler
        and threading.current_thread() is threading.main_thread()
    ]
    token = _handler.set(handler)
    try:
        for number in numbers:
            signal.signal(number, handler)
        yield
    except Exception:
        if handler.received and not handler.held:  # C code reports it as an error of its own
            raise KeyboardInterrupt from None
        raise
    finally:
        _handler.reset(token)
        for number in numbers:
            signal.signal(number, signal.default_int_handler)


def received() -> bool:
    """Whether Ctrl-C has come, even if some library has swallowed it."""
    return _handler.get(_Handler()).received


def hold() -> None:
    """There is a result: until the end of `handled`, Ctrl-C only cancels what is `optional`."""
    _handler.get(_Handler()).held = True


def optional(work: Callable[[], None]) -> None:
    """Do `work`, unless Ctrl-C has come or comes meanwhile."""
    handler = _handler.get(_Handler())
    try:
        try:
            handler.held = False
            if not handler.received:
                work()
        finally:
            handler.held = True
    except KeyboardInterrupt:
        pass
    except Exception:
        if not handler.received:
            raise


def resend(lost: sys.UnraisableHookArgs) -> None:
    """A `sys.unraisablehook`. Python would print and drop a Ctrl-C that lands in a finalizer."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)
