"""Selects the sound to play. One sound plays at a time, and a higher priority preempts it."""

import threading
from collections.abc import Mapping

from drowsyd.protocol.events import Sound


class Mixer:
    def __init__(self, sounds: Mapping[Sound, bytes]) -> None:
        self._sounds, self._lock = sounds, threading.Lock()
        self._alarm: Sound | None = None
        self._current_sound: Sound | None = None
        self._remaining = memoryview(b"")  # the unplayed samples of the current sound
        self._queued_chimes: dict[Sound, bytes] = {}

    def request_sounds(self, alarm: Sound | None, chime: Sound | None, speech: bytes = b"") -> None:
        """Repeat `alarm` until another call changes it. Play `chime` once, followed by `speech`."""
        with self._lock:
            if alarm != self._alarm:  # a change interrupts the current sound, including speech
                self._alarm = alarm
                self._start_next_sound()
        if chime:
            self.play_chime(chime, speech=speech)

    def play_chime(self, chime: Sound, repeat_count: int = 1, speech: bytes = b"") -> None:
        """Play `chime` now, or after all sounds of a higher priority."""
        samples = self._sounds[chime] * repeat_count + speech
        with self._lock:
            if chime > (self._current_sound or 0):
                self._current_sound, self._remaining = chime, memoryview(samples)
            elif chime not in (Sound.TICK, self._current_sound):
                self._queued_chimes[chime] = samples

    def _start_next_sound(self) -> None:
        self._current_sound = sound = self._alarm or max(self._queued_chimes, default=None)
        if self._alarm:
            self._remaining = memoryview(self._sounds[self._alarm])
        else:
            self._remaining = memoryview(self._queued_chimes.pop(sound) if sound else b"")

    def read(self, size: int) -> bytes:
        """Return the next `size` bytes of the stream, padded with silence."""
        chunk = b""
        with self._lock:
            while self._current_sound and (missing_size := size - len(chunk)):
                chunk += self._remaining[:missing_size]
                self._remaining = self._remaining[missing_size:]
                if not self._remaining:
                    self._start_next_sound()
        return chunk.ljust(size, b"\0")
