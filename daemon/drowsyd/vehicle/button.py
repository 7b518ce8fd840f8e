"""The driver's button. The GPIO thread records a press, and the main loop consumes it."""

import threading


class Button:
    def __init__(self) -> None:
        self._press_event = threading.Event()

    def press(self) -> None:
        self._press_event.set()

    def consume_press(self) -> bool:
        """Return whether the button was pressed since the last call. Holding it counts once."""
        if was_pressed := self._press_event.is_set():
            self._press_event.clear()
        return was_pressed
