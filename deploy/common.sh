# shellcheck shell=bash
# Functions shared by the set-up scripts. Every step is idempotent.

ROOT=${ROOT:-} # prefix of every path, set by the tests
dry_run=false deb_path='' speaker='' camera='' tuning='' noir=false needs_reboot=false

exit_with_error() {
    echo "${0##*/}: $*" >&2
    exit 1
}

print_usage() {
    cat <<EOF
Usage: sudo ${0##*/} [OPTION]... drowsyd_VERSION_arm64.deb

  --dry-run         print what would be done, and change nothing
  --camera SOURCE   camera.source (default: auto)
  --speaker DEVICE  an ALSA name (default: the first USB or other non-HDMI card)
  --noir            the Pi camera is a NoIR one, without an infrared filter
  --tuning FILE     any other tuning file for a Pi camera
EOF
}

parse_arguments() {
    while (($#)); do
        case $1 in
        --dry-run) dry_run=true ;;
        --noir) noir=true ;;
        --camera | --speaker | --tuning)
            (($# > 1)) || exit_with_error "$1 needs a value"
            [[ $2 != *[\'[:cntrl:]]* ]] ||
                exit_with_error "$1: the value must not contain a quote or a control character"
            printf -v "${1#--}" %s "$2"
            shift
            ;;
        -h | --help) print_usage && exit ;;
        -*) exit_with_error "unknown option $1; see --help" ;;
        *) deb_path=$1 ;;
        esac
        shift
    done
    # This script prints what it writes, and any user of the device can read the file.
    [[ $camera != *:/* && $camera != *:*@* ]] ||
        exit_with_error "--camera: a URL can contain a password, so put it in a separate configuration file; see cameras.md"
    if $noir && [[ -n $tuning ]]; then
        exit_with_error "give --noir or --tuning, not both"
    fi
    [[ -n $deb_path ]] || exit_with_error "the path of the drowsyd .deb file is required; see --help"
    [[ -f $deb_path ]] || exit_with_error "$deb_path: no such file"
    $dry_run || [[ -n $ROOT ]] || ((EUID == 0)) || exit_with_error "run this with sudo"
}

run_command() {
    echo "+ $*"
    $dry_run || "$@"
}

# write_file PATH CONTENT: returns 0 only if the file changed.
write_file() {
    [[ ! -f $ROOT$1 || $(<"$ROOT$1") != "$2" ]] || return 1
    printf '+ write %s:\n    %s\n' "$1" "${2//$'\n'/$'\n'    }"
    $dry_run && return
    { mkdir -p "$ROOT${1%/*}" && printf '%s\n' "$2" >"$ROOT$1.new" && sync "$ROOT$1.new" &&
        mv "$ROOT$1.new" "$ROOT$1"; } || exit_with_error "$1: cannot be written"
}

# check_system BOARD CODENAME...
check_system() {
    local model=unknown codename architecture
    [[ ! -r $ROOT/proc/device-tree/model ]] || model=$(tr -d '\0' <"$ROOT/proc/device-tree/model")
    [[ $model == *"$1"* ]] || exit_with_error "this board is not a $1 (device tree model: $model)"
    shift
    codename=$(sed -n 's/^VERSION_CODENAME="\?\([a-z]*\).*/\1/p' "$ROOT/etc/os-release")
    [[ " $* " == *" $codename "* ]] || exit_with_error "this system is '$codename'; supported: $*"
    architecture=$(dpkg --print-architecture)
    [[ $architecture == arm64 ]] ||
        exit_with_error "this system is $architecture; install the 64-bit one"
    echo "$model, $codename"
}

# install_packages EXTRA...
install_packages() {
    run_command apt-get update ||
        echo "apt-get update failed; continuing with the existing package lists" >&2
    run_command env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        --option Dpkg::Options::=--force-confold "$(realpath "$deb_path")" espeak-ng "$@"
}

# Prints the name of a USB sound card, or else of any non-HDMI card: a cab has no HDMI speaker.
find_sound_card() {
    local cards
    cards=$(LC_ALL=C aplay -l 2>/dev/null | grep '^card ' | grep -Eiv 'hdmi|tegra|nvidia') || return 0
    { grep -i usb <<<"$cards" || echo "$cards"; } | sed -n '1s/^card [0-9]*: \([^ ]*\) .*/\1/p'
}

write_configuration() {
    local file=/etc/drowsyd/conf.d/10-setup.toml card control settings
    read_previous_value() { sed -n "s/^$1 = '\(.*\)'$/\1/p" "$ROOT$file" 2>/dev/null || true; }
    camera=${camera:-$(read_previous_value source)} tuning=${tuning:-$(read_previous_value tuning_file)}
    speaker=${speaker:-$(read_previous_value device)}
    if [[ -z $speaker ]]; then
        card=$(find_sound_card)
        [[ -z $card ]] || speaker=plughw:CARD=$card
        [[ -n $card ]] || echo "No speaker found. Plug one in and run this again." >&2
    fi
    settings="# Written by the set-up script. Put your own settings in a file that sorts later.
[camera]${camera:+
source = '$camera'}${tuning:+
tuning_file = '$tuning'}
[audio]${speaker:+
device = '$speaker'}"
    write_file $file "$settings" || true
    if [[ $speaker =~ CARD=([A-Za-z0-9_-]+) ]]; then
        for control in Master PCM Speaker Headphone; do
            if amixer --card "${BASH_REMATCH[1]}" sget $control &>/dev/null; then
                run_command amixer --quiet --card "${BASH_REMATCH[1]}" sset $control playback 100% unmute
            fi
        done
        run_command alsactl store || true
    fi
}

enable_watchdog() {
    # The maximum timeout of a Pi's hardware watchdog is 15 s.
    if write_file /etc/systemd/system.conf.d/90-drowsyd-watchdog.conf $'[Manager]\nRuntimeWatchdogSec=14'; then
        run_command systemctl daemon-reexec
    fi
}

start_service() {
    run_command drowsyd config check
    run_command systemctl enable drowsyd
    run_command systemctl restart drowsyd
    if $needs_reboot; then
        echo "Reboot for the camera to appear, then run: sudo drowsyd doctor" >&2
    fi
    run_command drowsyd doctor
}
