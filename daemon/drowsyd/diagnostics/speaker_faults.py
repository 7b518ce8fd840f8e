"""Maps a speaker fault, which is often an ALSA error message, to a cause and a fix."""

from drowsyd.diagnostics.check_result import CheckResult

_DEFAULT_FIX = "check its cable and power, or set audio.device to a name from: aplay -L"
# Each row is (substrings of the fault, cause, fix). The first matching row applies.
_KNOWN_FAULTS = (
    (("alsa-utils",), "the program aplay is missing", "sudo apt install alsa-utils"),
    (("hdmi port",), "the only sound output is an empty HDMI port", "plug in a USB speaker"),
    (
        ("resource busy",),
        "another program holds the speaker",
        "stop that program; to find it, run: sudo fuser -v /dev/snd/*",
    ),
    (
        ("permission denied", "not permitted"),
        "this user may not use the speaker",
        "use sudo, or add the user to the group audio",
    ),
    (
        ("non available",),
        "the speaker cannot play this format by itself",
        'begin audio.device with "plughw:" instead of "hw:"',
    ),
    (("unplugged", "no such", "cannot find", "unknown pcm"), "no speaker is found", _DEFAULT_FIX),
    (
        ("no more sound", "input/output error"),
        "the speaker has stopped accepting audio",
        "unplug it and plug it in again; if this comes back, try another cable or supply",
    ),
)


def diagnose_speaker_fault(fault: str) -> CheckResult:
    for substrings, cause, fix in _KNOWN_FAULTS:
        if any(substring in fault.lower() for substring in substrings):
            return CheckResult("speaker", "fail", cause, fix)
    return CheckResult("speaker", "fail", f"the speaker does not work ({fault})", _DEFAULT_FIX)
