# shellcheck shell=bash
# bash-completion's _longopt reads the options from --help.
complete -F _longopt capfenced
