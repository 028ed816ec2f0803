# shellcheck shell=bash
# Gives a script its --help, which is the comment at its top. Source it before any cd.

refuse() {
    echo "$0: $1; see --help" >&2
    exit 2
}

# Answers --help and -h, and refuses any argument that the regular expression does not match whole.
# What follows -- is left to the script.
# Usage: check_arguments EXPRESSION "$@"
check_arguments() {
    local argument pattern="^($1)\$"
    for argument in "${@:2}"; do
        if [[ $argument == -h || $argument == --help ]]; then
            sed -n '1d; /^#/!q; s/^# \?//p' "$0"
            exit 0
        fi
        [[ $argument =~ $pattern ]] || refuse "unknown option or argument '$argument'"
        [[ $argument != -- ]] || break
    done
}
