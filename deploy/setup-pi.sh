#!/usr/bin/env bash
# Sets up a Raspberry Pi as a drowsyd device. See --help.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

enable_camera_detection() {
    local file=/boot/firmware/config.txt
    [[ -f $ROOT$file ]] || exit_with_error "$file: not found; is this Raspberry Pi OS?"
    # Keep an existing value, which may be required by a third-party sensor.
    if ! grep -q '^camera_auto_detect=' "$ROOT$file"; then
        write_file $file "$(<"$ROOT$file")"$'\n\n[all]\ncamera_auto_detect=1'
        needs_reboot=true
    fi
}

# The kernel names a sensor "imx219 10-0010", or "imx708_wide_noir" if it reports its variant.
choose_noir_tuning() {
    local sensor
    sensor=$(grep -Eho '^(imx|ov)[0-9]+(_wide)?' "$ROOT"/sys/class/video4linux/v4l-subdev*/name \
        2>/dev/null | head -n 1) || true
    if [[ -z $sensor ]]; then
        if $needs_reboot; then
            exit_with_error "--noir: the camera appears only after a reboot. Reboot, then run this again."
        fi
        exit_with_error "--noir: no camera is on the ribbon connector. Switch off, check it, and run this again."
    fi
    tuning=${sensor}_noir.json
    # A dry run has not installed libcamera yet.
    $dry_run || compgen -G "$ROOT/usr/share/libcamera/ipa/rpi/*/$tuning" >/dev/null ||
        exit_with_error "--noir: libcamera has no $tuning; name another file with --tuning, or leave both out"
}

parse_arguments "$@"
check_system "Raspberry Pi" bookworm trixie
install_packages python3-picamera2
enable_camera_detection
if $noir; then
    choose_noir_tuning
fi
write_configuration
enable_watchdog
start_service
