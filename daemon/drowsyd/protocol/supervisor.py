"""The restart loop of every background thread, on the device and in the depot."""

import threading
from collections.abc import Callable


def supervise(
    run: Callable[[], object],
    on_error: Callable[[BaseException], object],
    stop_event: threading.Event,
    restart_delay_s: float = 1.0,
) -> None:
    """Call `run`, and call it again `restart_delay_s` after it ends, until `stop_event` is set.

    Each exception of `run` is passed to `on_error`. `run` is called at least once, so that it can
    flush pending work even if `stop_event` was set before the thread started.
    """
    while True:
        try:
            run()
        except BaseException as error:  # includes SystemExit, because a library may call sys.exit
            on_error(error)
        if stop_event.wait(restart_delay_s):
            return
