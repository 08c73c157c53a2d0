# shellcheck shell=bash
# Shows that a slow step is under way, on a terminal and in a log.

is_terminal() { [[ -t 2 && ${TERM:-dumb} != dumb ]]; }

# usage: redraw TEXT. With wrapping off, a line that is too long stays one line.
redraw() { printf '\r\e[K\e[?7l%s\e[?7h' "$1" >&2; }

# usage: follow TITLE. Passes its input on. On a terminal, ninja's counts and the time share one line that is redrawn;
# in a log, a line says that the step goes on whenever it has been silent for some seconds.
follow() {
    local piece line='' count='' status started=$SECONDS spoke=$SECONDS
    if ! is_terminal; then say "$1"; fi
    while true; do
        if is_terminal; then redraw "dev: $1, $((SECONDS - started)) s$count"; fi
        status=0
        IFS= read -r -t 1 piece || status=$?
        line+=$piece
        if ((status > 128)); then
            if ! is_terminal && ((SECONDS - spoke >= ${CORDON_PROGRESS_SECONDS:-10})); then
                say "still $1, $((SECONDS - started)) s"
                spoke=$SECONDS
            fi
            continue
        fi
        if is_terminal && [[ $line =~ ^\[[0-9]+/[0-9]+\] ]]; then
            count=" $line"
        elif [[ $status == 0 || -n $line ]]; then
            if is_terminal; then redraw ''; fi
            printf '%s\n' "$line" >&2
        fi
        if ((status != 0)); then break; fi
        line='' spoke=$SECONDS
    done
    if is_terminal; then redraw ''; fi
    say "$1 took $((SECONDS - started)) s"
}

# usage: with_progress TITLE COMMAND... All that COMMAND prints goes to stderr, and its status is returned.
with_progress() {
    "${@:2}" 2>&1 </dev/null | follow "$1"
}
