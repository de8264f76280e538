# shellcheck shell=bash
# Starts a virtual display for a test that writes its logs and screenshots into `$out`. What is
# added to `started` ends with the test.

out=${out:?names the folder for logs and screenshots}
started=()
trap 'kill "${started[@]}" 2>/dev/null || true; wait' EXIT

fail() {
    echo "FAILED: $*" >&2
    tail -n 25 "$out"/*.log >&2
    exit 1
}

# Waits until a file has a line, or as many as a third argument says, that matches a pattern.
expect() {
    for _ in $(seq 600); do
        if [ "$(grep -scE -- "$2" "$out/$1")" -ge "${3:-1}" ] 2>/dev/null; then
            echo "ok: $1 has $2"
            return
        fi
        sleep 0.1
    done
    fail "$1 never has $2"
}

shot() {
    sleep 2
    import -window root "$out/$1.png"
}

Xvfb -displayfd 3 -screen 0 1920x600x24 -nolisten tcp 3>"$out/display" 2>/dev/null &
started+=($!)
expect display '^[0-9]+$'
DISPLAY=":$(cat "$out/display")"
export DISPLAY
