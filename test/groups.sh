# shellcheck shell=bash
# Runs groups of checks, carries on after a failure, and reports them all at the end.

export RC_PARAMS=seed=1 PYTHONDONTWRITEBYTECODE=1
declare -A running outcomes
groups=()

system_tests() { ROCEGATE_BUILD=$1 /usr/bin/python3 -m pytest -q ${LONG:+"$LONG"} "${@:2}"; }
export -f system_tests

# Each group is a function. It runs in a shell of its own, so that its first failure ends it.
# Usage: start GROUP [PREFIX...]
start() {
    export -f "${1?}"
    groups+=("$1")
    set -m # a process group, so that all of it can be ended
    "${@:2}" bash -o pipefail -ec "$1" &>"build/$1.log" </dev/null &
    running[$1]=$!
    set +m
}

# Shows a group's output as it comes, and returns whether the group passed.
finish() {
    echo "== ${1//_/ }, at $((SECONDS / 60)) min"
    tail -n +1 -s 0.2 -F --pid "${running[$1]}" "build/$1.log" 2>/dev/null || true
    outcomes[$1]=passed
    wait "${running[$1]}" || outcomes[$1]=FAILED
    unset "running[$1]"
    [[ ${outcomes[$1]} == passed ]]
}

run() {
    start "$@"
    finish "$1"
}

report() {
    local group failed=0
    echo "== summary, after $((SECONDS / 60)) min"
    for group in "${groups[@]}"; do
        printf '%-7s %s\n' "${outcomes[$group]}" "${group//_/ }"
        [[ ${outcomes[$group]} == passed ]] || failed=1
    done
    return $failed
}

trap 'kill -- "${running[@]/#/-}" 2>/dev/null || true' EXIT
