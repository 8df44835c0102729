# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=bash
# Completion for smbdirectctl(8). The commands and options come from its own help.

_smbdirectctl() {
	local word=$2 previous=$3 command='' words at

	for ((at = 1; at < COMP_CWORD; at++)); do
		[[ ${COMP_WORDS[at]} == -* ]] || { command=${COMP_WORDS[at]} && break; }
	done
	case $command,$previous,$word in
	run,*) mapfile -t COMPREPLY < <(compgen -c -- "$word") && return ;;
	*,-o,* | *,--output,*) mapfile -t COMPREPLY < <(compgen -f -- "$word") && return ;;
	perf,-m,* | perf,--mode,*) words='send read write' ;;
	*,-*) words=$("$1" ${command:+"$command"} --help 2>/dev/null | grep -oE -- '--[a-z]+' | sort -u) ;;
	,*) words=$("$1" --help | sed -n 's/^    \([a-z][a-z]*\).*/\1/p') ;;
	disconnect,*) words=$(sed -n 's/^id=\([0-9]*\) .*/\1/p' /proc/net/smbdirect/connections 2>/dev/null) ;;
	*) words='' ;;
	esac
	mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -F _smbdirectctl smbdirectctl
