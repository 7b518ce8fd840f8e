#!/usr/bin/env bash
# Sets up a Jetson with JetPack 6 or 7 as a drowsyd device. See --help.
set -euo pipefail
# shellcheck source-path=SCRIPTDIR source=common.sh
source "$(dirname "$0")/common.sh"

parse_arguments "$@"
if $noir; then
    exit_with_error "--noir is for Raspberry Pi cameras"
fi
check_system Jetson jammy noble
install_packages gstreamer1.0-tools nvidia-l4t-gstreamer
run_command systemctl enable --now nvargus-daemon || echo "Without Argus, only USB cameras work." >&2
if ! compgen -G "$ROOT/dev/video*" >/dev/null; then
    echo "No camera yet. For a CSI one, choose its sensor in /opt/nvidia/jetson-io/jetson-io.py" >&2
    needs_reboot=true
fi
write_configuration
enable_watchdog
start_service
