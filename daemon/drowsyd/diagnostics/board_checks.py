"""Checks the board's temperature, power supply and disk."""

import os
from collections.abc import Iterator
from pathlib import Path

from drowsyd.diagnostics.check_result import CheckResult
from drowsyd.outputs.disk import find_disk_fault

SYSFS_ROOT = Path("/sys")
_WARN_TEMPERATURE_C, _FAIL_TEMPERATURE_C = 75, 85  # a Pi starts to throttle at 80
# Bits of the Pi firmware's get_throttled value.
_UNDERVOLTAGE_NOW, _UNDERVOLTAGE_SINCE_BOOT = 1, 1 << 16
_SUPPLY_FIX = "use a regulated 5.1 V supply of 3 A (5 A for a Pi 5) and a short, thick cable"


def _read_sysfs_integers(pattern: str, base: int = 10) -> Iterator[int]:
    for path in SYSFS_ROOT.glob(pattern):
        try:
            yield int(path.read_bytes(), base)
        except (OSError, TypeError, ValueError):  # the sensor is disabled
            continue


def check_temperature() -> CheckResult:
    max_millidegrees = max(_read_sysfs_integers("class/thermal/thermal_zone*/temp"), default=None)
    if max_millidegrees is None:
        return CheckResult("heat", "skip", "the board reports no temperature")
    temperature_c = max_millidegrees / 1000
    detail = f"{temperature_c:.0f} °C"
    if temperature_c < _WARN_TEMPERATURE_C:
        return CheckResult("heat", "ok", detail)
    return CheckResult(
        "heat",
        "warn" if temperature_c < _FAIL_TEMPERATURE_C else "fail",
        detail,
        "shade the device, and add a heat sink or a fan",
    )


def check_power_supply() -> CheckResult:
    flags = [
        *_read_sysfs_integers("devices/platform/soc*/soc*firmware/get_throttled", 16),
        *_read_sysfs_integers("class/hwmon/hwmon*/in0_lcrit_alarm"),
    ]
    if not flags:
        return CheckResult("under-voltage", "skip", "the board does not report it")
    if any(flag & _UNDERVOLTAGE_NOW for flag in flags):
        return CheckResult("under-voltage", "fail", "the supply is too low now", _SUPPLY_FIX)
    if any(flag & _UNDERVOLTAGE_SINCE_BOOT for flag in flags):
        detail = "the supply has been too low since boot"
        return CheckResult("under-voltage", "warn", detail, _SUPPLY_FIX)
    return CheckResult("under-voltage", "ok", "none seen")


def check_disk(directory: Path, reported_fault: str | None) -> CheckResult:
    """`reported_fault` is the daemon's disk fault, which takes precedence over a local check."""
    # Unlike Path.exists before Python 3.14, this does not raise PermissionError.
    if not os.path.exists(directory) and not reported_fault:  # noqa: PTH110
        return CheckResult("disk", "skip", f"{directory} does not exist")
    if fault := reported_fault or find_disk_fault(directory):
        fix = "free some space; if the card has become read-only, replace it"
        return CheckResult("disk", "fail", fault, fix)
    return CheckResult("disk", "ok", f"{directory} is writable and has free space")
