"""Notifications to systemd, and the files that the service's `ExecStopPost` scripts read."""

import logging
from pathlib import Path

from drowsyd.config.schema import Config
from drowsyd.core.status import Status

log = logging.getLogger(__name__)


def _send_notification(message: str) -> None:
    from systemd import daemon

    daemon.notify(message)


def notify_ready() -> None:
    _send_notification("READY=1")


def notify_watchdog(status: Status) -> None:
    """Reset the watchdog timer, and set the status line of `systemctl status`."""
    parts = [f"{status.state}, {status.rate_fps:g} fps"]
    if status.behind:
        parts[0] += " (behind the camera)"
    if status.trial:
        parts.append("silent trial: nothing sounds")
    parts += [
        f"{part} fault: {' '.join(message.split())}" for part, message in status.faults.items()
    ]
    _send_notification(f"WATCHDOG=1\nSTATUS={'; '.join(parts)}")


def write_stop_hook_files(config: Config, fault_tone: bytes) -> None:
    """Write the tone, the ALSA device and the GPIO pins that `ExecStopPost` needs after a crash."""
    directory, gpio = Path(config.storage.run_dir), config.gpio
    pin_lines = "".join(f"{pin} {gpio.active_high:d}\n" for pin in gpio.output_pins.values())
    try:
        (directory / "fault.raw").write_bytes(fault_tone)
        # The script limits its rate with this file. The next crash must sound immediately.
        (directory / "told").unlink(missing_ok=True)
        (directory / "device").write_text(config.audio.device, encoding="utf-8")
        (directory / "outputs").write_text(pin_lines, encoding="utf-8")
    except OSError as error:
        log.error("if the daemon dies, the driver may hear no tone: %s", error)
