# shellcheck shell=bash
# Completion for rocegate. The words come from --help; anything else is a file's name.

_rocegate() {
    local word=${COMP_WORDS[COMP_CWORD]} words
    if [[ $word == -* ]]; then
        words=$("$1" "${COMP_WORDS[@]:1:COMP_CWORD > 1}" --help 2>/dev/null |
            grep -oE -- '--[a-z][a-z0-9-]*')
    elif ((COMP_CWORD == 1)); then
        words=$("$1" --help | sed -n 's/^  \([a-z][a-z-]*\) .*/\1/p')
    fi
    mapfile -t COMPREPLY < <(compgen -W "${words-}" -- "$word")
}

complete -o default -F _rocegate rocegate
