"""The `dolq-engine` process. It imports little, so that it answers for Ctrl-C from the start."""

import gc
import os
import signal
import sys
import threading
from contextlib import suppress

from dolq_engine.cli.streams import sturdy
from dolq_engine.errors import OUT_OF_MEMORY, DolqError, InputError
from dolq_engine.run import interrupts


def invoke(arguments: list[str]) -> int:
    """Run a command. The exit code is 0 with a result, 2 for bad input or usage, else 1."""
    try:
        with interrupts.handled():
            from dolq_engine.cli.app import app

            app(arguments, prog_name="dolq-engine", obj=arguments)
    except (DolqError, OSError, MemoryError) as error:
        from dolq_engine.cli.output import complain

        complain(OUT_OF_MEMORY if isinstance(error, MemoryError) else str(error))
        return 2 if isinstance(error, InputError) else 1
    except (SystemExit, KeyboardInterrupt) as exit:
        if isinstance(exit, KeyboardInterrupt) or exit.code == 128 + signal.SIGINT:
            print("Stopped.", file=sys.stderr)
            return 1
        return int(exit.code or 0)
    return 0


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # starting the others takes time
    # Imports make many objects and little garbage, so only a longer run is worth collecting.
    gc.disable()
    collecting = threading.Timer(3, gc.enable)
    collecting.daemon = True
    collecting.start()
    code = 1
    with suppress(KeyboardInterrupt):  # one that comes just before or after the command
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # keep the best so far
        sys.unraisablehook = interrupts.resend
        sys.stdout, sys.stderr = sturdy(sys.stdout), sturdy(sys.stderr)
        code = invoke(sys.argv[1:])
    for number in (signal.SIGINT, signal.SIGTERM):  # only the exit is left to interrupt
        signal.signal(number, signal.SIG_IGN)
    gc.freeze()  # else the exit sweeps all that SymPy and SciPy made: a sixth of a small run
    sys.exit(code)
