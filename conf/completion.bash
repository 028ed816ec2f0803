# shellcheck shell=bash
# Completion for rocegate and rocegate-probe. The words come from --help; anything else is a
# file's name.

_rocegate() {
    local command=("$1") help subcommands word words=
    local current=${COMP_WORDS[COMP_CWORD]} option=${COMP_WORDS[COMP_CWORD - 1]}
    # Bash splits --option=value into three words.
    [[ $option != = ]] || option=${COMP_WORDS[COMP_CWORD - 2]}
    [[ $current != = ]] || current=
    # Only words that are known to be subcommands are passed to the program.
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}" ""; do
        help=$("${command[@]}" --help 2>/dev/null)
        subcommands=$(sed -nE 's/^  ([a-z][a-z-]*(, [a-z-]+)*)  .*/\1/p' <<<"$help" | tr ',\n' ' ')
        [[ $word && " $subcommands" == *" $word "* ]] || break
        command+=("$word")
    done
    if [[ $current == -* ]]; then
        words=$(grep -oE '^ {2,10}(-[a-z0-9-]+,? *)+' <<<"$help" | grep -oE -- '--[a-z0-9-]+')
    elif ((COMP_CWORD == ${#command[@]})); then
        words=$subcommands
    elif [[ $option =~ ^--[a-z-]+$ ]]; then
        # The help shows an option's choices as TYPE:{a,b} or as a|b.
        words=$(sed -nE "s/^ +${BASH_REMATCH[0]} ([A-Z]+:\{([^}]*)\}|([a-z_]+(\|[a-z_-]+)+)).*/\2\3/p" \
            <<<"$help" | tr ',|' ' ')
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}

complete -o default -F _rocegate rocegate rocegate-probe
