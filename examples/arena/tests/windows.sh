#!/usr/bin/env bash
# Plays in a window at 150 ms and 2% loss, with real keys and a mouse, while a second window watches.
# Needs Xvfb, xdotool, ImageMagick and a Vulkan driver; `.ci/release` installs them.
#
# Usage: windows.sh PATH_TO_ARENA OUTPUT_FOLDER
set -euo pipefail
game=$1
out=$2
mkdir -p "$out"
rm -f "$out"/{display,server.log,Ana.log,Ken.log}
export LC_ALL=C.UTF-8 NO_COLOR=1

source "$(dirname "$0")/../../support/display.sh"

# Starts a player, and puts its window at x. Leaves that window in `window`.
play() {
    "$game" join "$address" --name "$1" --latency 150 --loss 2 --seconds 400 >"$out/$1.log" 2>&1 &
    started+=($!)
    expect "$1.log" "^$1 plays for"
    window=$(xdotool search --sync --name '^arena$')
    xdotool set_window --name "$1" "$window" windowmove "$window" "$2" 0
}

"$game" server --port 0 --bots 2 --seconds 400 >"$out/server.log" 2>&1 </dev/null &
started+=($!)
expect server.log "To join"
address=$(grep -oE '[0-9.]+:[0-9]+$' "$out/server.log")

play Ana 0
ana=$window
play Ken 960
expect Ana.log '^Ken plays for'
xdotool windowfocus --sync "$ana"
shot start

xdotool key g
expect Ana.log "poses are shown"
xdotool mousemove 700 300 mousedown 1 keydown d
shot running
xdotool click 3 key space keyup d keydown a
shot fighting
xdotool mouseup 1 keyup a key l
expect Ana.log '^The link adds 300 ms and 10% loss'
xdotool keydown w
shot bad-link
xdotool keyup w

! grep -E 'panicked|(WARN|ERROR).* (netsync|avian)' "$out"/*.log || fail "a process has complained"
echo "The screenshots are in $out."
