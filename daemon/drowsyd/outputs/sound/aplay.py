"""An ALSA stream through an `aplay` child, which reports errors and can be killed."""

import contextlib
import fcntl
import os
import select
import subprocess

from drowsyd.outputs.sound.device import SpeakerError
from drowsyd.outputs.sound.tones import SAMPLE_RATE_HZ

# The buffer delays an alarm by its length. In exchange, playback continues if the speaker thread is
# not scheduled for 0.1 s.
_BUFFER_US, _PERIOD_US = 120_000, 20_000
_PIPE_BYTES = 4096  # the minimum on Linux; samples in the pipe also delay an alarm
_WRITE_TIMEOUT_S = 3.0
_DRAIN_TIMEOUT_S = 0.4  # long enough to play out the pipe and the buffer
_UNDERRUN_PREFIX = b"underrun!!!"  # aplay prints this and continues


class AplayStream:
    """`underrun_count` counts the buffer underruns, each of which is a gap in the sound."""

    def __init__(self, device: str) -> None:
        self.underrun_count = 0
        self._device, self._last_line, self._partial_line = device, b"", b""
        command = ["aplay", "--quiet", f"--device={device}", "--file-type=raw", "--format=S16_LE"]
        command += ["--channels=1", f"--rate={SAMPLE_RATE_HZ}"]
        command += [f"--buffer-time={_BUFFER_US}", f"--period-time={_PERIOD_US}"]
        # The kernel fails a blocking write as soon as the card is one buffer late, and aplay then
        # exits. In non-blocking mode it waits, and _WRITE_TIMEOUT_S detects a hung card.
        command.append("--nonblock")
        try:
            self._process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=os.environ | {"LC_ALL": "C"},  # its messages are parsed
                start_new_session=True,  # so that Ctrl-C does not reach aplay
            )
        except OSError as error:
            raise SpeakerError(
                f"cannot run aplay ({error.strerror}); install alsa-utils"
            ) from error
        assert self._process.stdin and self._process.stderr
        self._stdin, self._stderr = self._process.stdin, self._process.stderr
        fcntl.fcntl(self._stdin, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def write(self, samples: bytes) -> None:
        """Send up to 4096 bytes. Call `wait_until_writable` first."""
        with contextlib.suppress(BrokenPipeError):  # the next wait raises the error
            self._stdin.write(samples)

    def wait_for_room(self) -> None:
        """Raise SpeakerError if aplay has exited, or accepts no samples within the timeout."""
        while True:
            is_readable, is_writable, _ = select.select(
                [self._stderr], [self._stdin], [], _WRITE_TIMEOUT_S
            )
            if is_readable:
                self._read_stderr()
            elif is_writable:
                return
            else:
                raise SpeakerError(f"{self._device}: the speaker takes no more sound")

    def _read_stderr(self) -> None:
        data = os.read(self._stderr.fileno(), 4096)
        if not data:
            message = (self._partial_line or self._last_line).decode(errors="replace").strip()
            raise SpeakerError(f"{self._device}: {message or 'aplay stopped'}")
        *lines, self._partial_line = (self._partial_line + data).split(b"\n")
        for line in lines:
            if line.startswith(_UNDERRUN_PREFIX):
                self.underrun_count += 1
            elif line:
                self._last_line = line

    def close(self) -> None:
        self._stdin.close()
        try:
            self._process.wait(_DRAIN_TIMEOUT_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._stderr.close()
