#!/usr/bin/env bash
# Drives a host's window and a spectator's with real keys and clicks on a virtual display, and
# checks what the other received. Needs Xvfb, xdotool, ImageMagick and a Vulkan driver.
#
# Usage: windows.sh PATH_TO_MATCH_REPLAY OUTPUT_FOLDER
set -euo pipefail
game=$1
out=$2
mkdir -p "$out"
rm -f "$out"/{display,host.log,spectator.log,trainee.log,guest.log}
export LC_ALL=C.UTF-8 NO_COLOR=1 RUST_LOG=error

source "$(dirname "$0")/../../support/display.sh"

# Starts the game under a name, with these arguments. Leaves its process id in `pid`.
run() {
    "$game" "${@:2}" --seconds 300 >"$out/$1.log" 2>&1 </dev/null &
    pid=$!
    started+=("$pid")
}

# Names the newest window, puts it at x and gives it the keyboard.
place() {
    local window
    window=$(xdotool search --sync --name '^match_replay$')
    xdotool set_window --name "$1" "$window" windowmove "$window" "$2" 0 windowfocus --sync "$window"
    sleep 1
}

address() {
    grep -oE '[0-9.]+:[0-9]+$' "$out/$1.log"
}

# The brightness of the spectator's half of a screenshot, in percent.
brightness() {
    convert "$out/$1.png" -crop 960x600+960+0 -colorspace Gray -format '%[fx:round(100*mean)]' info:
}

# Of a thousand pixels, how many differ clearly between the two halves of a screenshot.
difference() {
    convert "$out/$1.png" -crop 960x600 +repage -compose difference -composite -colorspace Gray \
        -threshold 10% -format '%[fx:round(1000*mean)]' info:
}

run host --port 0 --log "$(dirname "$0")/../sample.rcg"
host=$pid
expect host.log '^Otters 1 - 0 Herons'
expect host.log '^paused at frame 59'
place host 0
run spectator join "$(address host)"
expect spectator.log '^paused at frame 59'
place spectator 960

xdotool key Down
expect host.log '^speed 0.5'
xdotool mousemove $((960 + 260)) 570 sleep 1 click 1
expect host.log '^paused at frame 16$'
# Both windows come to show the same, once a software renderer has their shaders.
for tries_left in $(seq 20 -1 0); do
    shot day
    [ "$(difference day)" -lt 3 ] && break
    [ "$tries_left" -gt 0 ] || fail "the spectator's picture is not the host's"
done
xdotool key n
# New shaders take a software renderer a while.
for tries_left in $(seq 20 -1 0); do
    shot night
    [ "$(brightness night)" -lt $(($(brightness day) - 5)) ] && break
    [ "$tries_left" -gt 0 ] || fail "the night is no darker than the day"
done
xdotool key space
expect host.log '^playing from frame [1-9]'
kill -TERM "$host"
expect spectator.log 'The server shut down'
wait "$host" "$pid"

run trainee --port 0
expect trainee.log '^left 1 to'
place trainee 0
run guest join "$(address trainee)" --headless
expect guest.log '^left 1 to'
xdotool mousemove 700 200 sleep 1 click 3 sleep 1 mousemove 640 380 sleep 1 click 1 key e x w k
expect guest.log '^ball to \[[1-9][0-9.]+, -[1-9]'
expect guest.log '^left 1 to \[[0-9.]+, [1-9]'
expect guest.log '^left 1: Kick'
shot practice

! grep -E 'ERROR|panicked' "$out"/*.log || fail "something logged an error"
echo "The windows agree; the screenshots are in $out."
