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
# renetcode can log a server's goodbye as an error.
export LC_ALL=C.UTF-8 NO_COLOR=1 RUST_LOG=error,renetcode=off

started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait' EXIT

fail() {
    echo "FAILED: $*" >&2
    tail -n 25 "$out"/*.log >&2
    exit 1
}

# Waits until a file has a line that matches a pattern.
expect() {
    for _ in $(seq 600); do
        if grep -sqE -- "$2" "$out/$1"; then
            echo "ok: $1 has $2"
            return
        fi
        sleep 0.1
    done
    fail "$1 never has $2"
}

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

shot() {
    sleep 2
    import -window root "$out/$1.png"
}

# The brightness of the spectator's half of a screenshot, in percent.
brightness() {
    convert "$out/$1.png" -crop 960x600+960+0 -colorspace Gray -format '%[fx:round(100*mean)]' info:
}

Xvfb -displayfd 3 -screen 0 1920x600x24 -nolisten tcp 3>"$out/display" 2>/dev/null &
started+=($!)
expect display '^[0-9]+$'
DISPLAY=":$(cat "$out/display")"
export DISPLAY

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
shot day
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
