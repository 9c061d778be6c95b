"""Ctrl-C ends a command in order and with no traceback, wherever in a library it arrives."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_EXIT_STATUS = 130  # what shells give for Ctrl-C
_AGAIN_AFTER_S = 0.01


@contextmanager
def stopped_by_ctrl_c() -> Iterator[None]:
    """For the whole work of a process. SIGTERM counts as Ctrl-C."""
    is_interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal is_interrupted
        is_interrupted = True
        raise KeyboardInterrupt

    # A shell's background job must go on ignoring the keyboard.
    signals = [signal.SIGTERM] if signal.getsignal(signal.SIGINT) is signal.SIG_IGN else [signal.SIGTERM, signal.SIGINT]
    try:
        sys.unraisablehook = _interrupt_again
        for number in signals:
            signal.signal(number, interrupt)
        yield
    except KeyboardInterrupt:
        sys.exit(_EXIT_STATUS)
    except Exception as error:
        if not is_interrupted:
            raise
        # A compiled library that is cut off while it loads raises an error of its own instead.
        print(f"Stopped. {type(error).__name__}: {error}", file=sys.stderr)
        sys.exit(_EXIT_STATUS)
    finally:
        for number in signals:
            signal.signal(number, signal.SIG_IGN)  # the work is over, and only the orderly exit is left


def _interrupt_again(dropped: sys.UnraisableHookArgs) -> None:
    """Python drops what is raised in a finalizer or a callback, and would go on with the work."""
    if dropped.exc_type is KeyboardInterrupt:
        threading.Timer(_AGAIN_AFTER_S, _thread.interrupt_main, [signal.SIGTERM]).start()  # once this hook is left
    else:
        sys.__unraisablehook__(dropped)
