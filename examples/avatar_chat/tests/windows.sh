#!/usr/bin/env bash
# Drives two windows with real key presses on a virtual display, and checks what the other player
# received. Needs Xvfb, xdotool, ImageMagick and a Vulkan driver; `.ci/release` installs them.
#
# Usage: windows.sh PATH_TO_AVATAR_CHAT OUTPUT_FOLDER
set -euo pipefail
# The join screen searches the local network, which must not be a real one.
[ -n "${NETSYNC_NEIGHBOUR:-}" ] || exec "$(dirname "$0")/../../../tests/isolated/run" "$0" "$@"
game=$1
out=$2
mkdir -p "$out"
rm -f "$out"/{display,server.log,garden.log,Ana.log,Ken.log}
export LC_ALL=C.UTF-8 NO_COLOR=1 RUST_LOG=error,avatar_chat=debug

source "$(dirname "$0")/../../support/display.sh"

# Has a player type a line. Frames are slow here, so it waits for the game rather than for a time.
say() {
    local opened
    opened=$(grep -c 'chat line is open' "$out/$1.log" || true)
    xdotool key Return
    expect "$1.log" 'chat line is open' $((opened + 1))
    xdotool type --delay 40 "$2"
    xdotool key Return
}

# Starts a player, and puts its window at x. Leaves its process id in `pid` and its window in `window`.
play() {
    "$game" join "$address" --name "$1" --seconds 400 >"$out/$1.log" 2>&1 &
    pid=$!
    started+=("$pid")
    expect "$1.log" "You are in lobby"
    window=$(xdotool search --sync --name '^avatar_chat$')
    xdotool set_window --name "$1" "$window" windowmove "$window" "$2" 0
}

focus() {
    xdotool windowfocus --sync "$1"
    sleep 1
}

FLEET_KEY=$(printf '7%.0s' {1..64})
export FLEET_KEY
nsenter --net --target "$NETSYNC_NEIGHBOUR" "$game" server --bind 0.0.0.0 --server-name garden --bots 2 \
    --room garden --door lobby=192.168.77.2:1 --seconds 400 >"$out/garden.log" 2>&1 </dev/null &
started+=($!)
"$game" server --bind 192.168.77.2 --port 0 --door garden=192.168.77.1:5000 --seconds 400 >"$out/server.log" 2>&1 </dev/null &
server=$!
started+=("$server")
expect server.log "To join"
address=$(grep -oE '[0-9.]+:[0-9]+$' "$out/server.log")

play Ana 0
ana=$window ana_pid=$pid
play Ken 960
ken=$window
expect Ana.log '^\* Ken joined'
expect Ken.log 'Ana: Idle at'

focus "$ana"
say Ana "wasd and spaces move nobody"
expect Ken.log '^<Ana> wasd and spaces move nobody$'
[ "$(grep -c 'Ana: ' "$out/Ken.log")" = 1 ] || fail "typing moved the avatar"

xdotool key f
expect Ken.log '^\* Ana has the ball'
shot ball

xdotool key F3
xdotool keydown w
expect Ken.log 'Ana: Walk at'
xdotool keydown a keydown shift
expect Ken.log 'Ana: Run at'
expect Ana.log '^SyncTransform.transform +[1-9]'
shot profile
xdotool key F3
xdotool keyup shift keyup a keyup w
expect Ken.log 'Ana: Idle at' 2
[ "$(grep -o 'Ana: Idle at.*' "$out/Ken.log" | sort -u | wc -l)" = 2 ] || fail "the avatar did not get anywhere"
xdotool keydown space
expect Ken.log 'Ana: Jump at'
xdotool keyup space
xdotool key e
expect Ken.log 'Ana waves'

# xdotool can't type other alphabets reliably, so those come from a player in a terminal.
echo "こんにちは! Bună ziua, ce mai faci și tu?" |
    "$game" join "$address" --headless --name "さくら" --seconds 400 >"$out/third.log" 2>&1 &
started+=($!)
expect Ken.log '^<さくら> こんにちは! Bună ziua'
focus "$ken"
say Ken "hello, both of you"
expect Ana.log '^<Ken> hello, both of you$'
shot together

say Ken "/room garden"
expect Ken.log '^You are in garden, alone'
expect Ana.log '^\* Ken left'
say Ken "anyone here"
expect Ken.log '^<Ken> anyone here'
shot apart
say Ken "/room lobby"
expect Ana.log '^\* Ken joined' 2
! grep -q 'anyone here' "$out/Ana.log" || fail "one room heard another"

focus "$ana"
say Ana "/door"
expect Ana.log '^You are in garden, with'
shot through-the-door
focus "$ken"

kill -KILL "$ana_pid"
expect garden.log '\* Ana left'
kill -TERM "$server"
expect Ken.log 'The server shut down'
listed='the list has the server at 192.168.77.1'
expect Ken.log "$listed"
shot join-screen

# The join screen says why a join fails.
xdotool key Return
expect Ken.log 'No server answered'

# The search then starts anew, and the first server that it finds is the one on the other machine.
expect Ken.log "$listed" 2
xdotool mousemove --window "$ken" 660 325 sleep 1 click 1
expect garden.log '^\[lobby\] \* Ken joined'
echo "The windows agree; the screenshots are in $out."
