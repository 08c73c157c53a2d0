# shellcheck shell=bash
# Completes cordon's command line, by asking cordon. Needs the bash-completion package.

# COMP_WORDS is also split at = and :, so an index into `words` is not one into that.
_cordon_complete_command() {
    local before offset=0 seen=
    printf -v before %s "${words[@]:0:$1}"
    while ((${#seen} < ${#before})); do seen+=${COMP_WORDS[offset++]}; done
    _command_offset "$offset"
}

_cordon() {
    # shellcheck disable=SC2034 # _init_completion sets prev too
    local cur prev words cword answer line
    _init_completion -n =: || return
    mapfile -t answer < <("${words[0]/#\~/$HOME}" --complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
    if [[ ${answer[0]-} == command\ * ]]; then
        _cordon_complete_command $((${answer[0]#command } + 1))
        return
    fi
    if [[ $cur == --*=* ]]; then cur=${cur#*=}; fi
    if [[ ${answer[0]-} == files ]]; then _filedir; fi
    for line in "${answer[@]:1}"; do
        if [[ $line == "$cur"* ]]; then COMPREPLY+=("${line%%$'\t'*}"); fi
    done
}

complete -F _cordon cordon
