"""Keeps one ALSA stream running on its own thread, so that no frame ever waits for sound."""

import logging
import time
from contextlib import closing

from drowsyd.core.step import Step
from drowsyd.core.timers import Cooldown
from drowsyd.outputs.base import Output, OutputContext
from drowsyd.outputs.sound.aplay import AplayStream
from drowsyd.outputs.sound.device import SpeakerError, choose_device
from drowsyd.outputs.sound.mixer import Mixer
from drowsyd.outputs.sound.speech import SpeechCache
from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ, load_sounds
from drowsyd.protocol.events import Sound

log = logging.getLogger(__name__)
_CHUNK_S = 0.02
_CHUNK_BYTES = 2 * round(SAMPLE_RATE_HZ * _CHUNK_S)
# A real card paces the stream by blocking writes. This interval throttles only virtual devices,
# which never block. It is shorter than a chunk, so that it cannot cause an underrun.
_CHUNK_INTERVAL_S = _CHUNK_S * 0.98
_MAX_BURST_S = 0.2  # enough to fill the pipe and the card's buffer at once
_RECOVERY_CHUNK_COUNT = 50  # a fault ends once a stream has accepted this many chunks
_RESELECT_CHUNK_COUNT = 100  # the kernel may detect a USB speaker after the start
_UNDERRUN_LOG_INTERVAL_S = 10.0
_TEST_BEEP_COUNT = 4


class Speaker(Output):
    """Plays silence between sounds, so that a failure is detected before an alarm is due."""

    name = "speaker"
    is_essential = alerts_driver = True
    expected_errors = (SpeakerError, OSError)

    def __init__(self, context: OutputContext) -> None:
        super().__init__(context)
        self.sounds = load_sounds(context.config)
        self.device: str | None = None  # the most recently selected ALSA device
        self.underrun_count = self._logged_underrun_count = 0
        self._underrun_log_cooldown = Cooldown(_UNDERRUN_LOG_INTERVAL_S)
        self._mixer = Mixer(self.sounds)
        self._speech = SpeechCache(context.config)
        # The service plays the ready chime at the first image.
        self._is_ready_chime_pending = context.is_service and not context.config.audio.silent_trial

    def handle_step(self, step: Step) -> None:
        self._mixer.request_sounds(
            step.decision.alarm, step.decision.chime, self._speech.get_samples(step)
        )
        if self._is_ready_chime_pending and step.frame.image is not None:
            self._is_ready_chime_pending = False
            self._mixer.play_chime(Sound.READY)

    def play_test_sound(self) -> None:
        self._mixer.play_chime(Sound.ALARM, repeat_count=_TEST_BEEP_COUNT)

    def run_loop(self) -> None:
        while not self.stop_event.is_set():
            self.device = self._choose_device()
            with closing(AplayStream(self.device)) as stream:
                self._play_stream(stream)

    def _choose_device(self) -> str:
        return choose_device(self.context.config.audio.device, previous=self.device)

    def _play_stream(self, stream: AplayStream) -> None:
        """Play until `stop_event` is set or another device is selected."""
        previous_underrun_count = self.underrun_count
        next_write_time, chunk_count = time.monotonic() - _MAX_BURST_S, 0
        while not self.stop_event.wait(next_write_time - time.monotonic()):
            stream.wait_for_room()  # first, so the samples reflect the latest decision
            stream.write(self._mixer.read(_CHUNK_BYTES))
            next_write_time, chunk_count = (
                max(next_write_time + _CHUNK_INTERVAL_S, time.monotonic() - _MAX_BURST_S),
                chunk_count + 1,
            )
            if chunk_count == _RECOVERY_CHUNK_COUNT:
                self.problem = None
            self._update_underrun_count(previous_underrun_count + stream.underrun_count)
            if chunk_count % _RESELECT_CHUNK_COUNT == 0 and self._choose_device() != self.device:
                return

    def _update_underrun_count(self, underrun_count: int) -> None:
        self.underrun_count = underrun_count
        if underrun_count > self._logged_underrun_count and self._underrun_log_cooldown.try_acquire(
            time.monotonic()
        ):
            self._logged_underrun_count = underrun_count
            log.warning(
                "the board was too busy to keep the sound going; gaps so far: %d", underrun_count
            )
