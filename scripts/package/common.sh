# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the build scripts ask about a kernel. $kdir is its headers or build directory,
# and $here the folder of these scripts.

PATH=$PATH:/usr/sbin:/sbin
# shellcheck source=scripts/package/remedies.sh
. "${here:=$(dirname "$0")}/remedies.sh"

# The drivers that the set carries if they need an edit, as folders of $SOFTWARE_RDMA.
DRIVERS='siw rxe'
SOFTWARE_RDMA=drivers/infiniband/sw
# The series that the manual lists as booted or compiled.
TRIED='5.14 6.1 6.8 6.12 6.16 6.17 6.18 6.19 7.0 7.1 7.2 7.3'
export DRIVERS SOFTWARE_RDMA TRIED

# module_of DRIVER
module_of() {
	[ "$1" = rxe ] && echo rdma_rxe || echo "$1"
}

# die LINE...
die() {
	printf 'smbdirect: %s\n' "$@" >&2
	exit 1
}

# pack_sources TOP PATH...: write a tar of these, without what was built in them.
pack_sources() {
	tar -c --exclude='.*' --exclude='*.o' --exclude='*.ko' --exclude='*.mod' \
		--exclude='*.mod.c' --exclude=modules.order --exclude=Module.symvers \
		--exclude=__pycache__ -C "$@"
}

our_version() {
	sed -n 's/^MODULE_VERSION("\(.*\)");/\1/p' "$here/../../smbdirect/main.c"
}

# Write a tar of what a package is built from, in the folder smbdirect-VERSION.
pack_release() {
	pack_sources "$here/../.." --transform "s,^,smbdirect-$(our_version)/,S" \
		CHANGELOG.md COPYING Kbuild Makefile Documentation include smbdirect scripts
}

# The value of CONFIG_$1: y, m or nothing.
config() {
	sed -n "s/^CONFIG_$1=//p" "${kdir:?}/include/config/auto.conf"
}

# As uname -r prints it.
kernel_release() {
	sed -n 's/^#define UTS_RELEASE "\(.*\)"/\1/p' "$kdir/include/generated/utsrelease.h"
}

# The upstream version, such as 6.12.122, which a release name need not show.
kernel_version() {
	sed -En 's/^#define LINUX_VERSION_(MAJOR|PATCHLEVEL|SUBLEVEL) //p' \
		"$kdir/include/generated/uapi/linux/version.h" | paste -sd .
}

# The tree with the kernel's include/linux, which distributions keep beside the generated part.
kernel_headers() {
	for tree in "$kdir" "$kdir/source" "$(dirname "$kdir")/source" \
		"$(realpath "$kdir" | sed 's/-[a-z0-9]*$/-common/')"; do
		[ ! -f "$tree/include/linux/uio.h" ] || { echo "$tree" && return; }
	done
}

require_headers() {
	[ ! -f "$kdir/include/config/auto.conf" ] || return 0
	release=${kdir#*/lib/modules/}
	[ "$release" != "$kdir" ] ||
		die "There are no kernel headers in $kdir." "Set KDIR to those of the kernel."
	release=${release%%/*}
	die "Linux $release has no headers." "$(headers_remedy)"
}

# header_lacks HEADER WORD: is it certain that this is not declared there? Kbuild probes alike.
header_lacks() {
	header=$(kernel_headers)
	[ -n "$header" ] && ! sh "$here/../../smbdirect/compat/probe" "$2" "$header/include/$1"
}

# The name of our transport's module. See Kbuild.
transport_name() {
	echo "smbdirect${SMBDIRECT_STANDALONE:+_standalone}"
}

# report RELEASE DIRECTORY: say what a set of modules gives, what it lacks, and what would add that.
report() {
	gives=Samba
	! exists "$2"/ksmbd.ko* || gives="$gives, ksmbd"
	! exists "$2"/cifs.ko* || gives="$gives, mount -o rdma"
	echo "smbdirect: $1 has SMB Direct for: $gives."
	[ -f "$2/edits.log" ] || return 0
	# Modules that are left out for one reason share their lines.
	awk -v release="$1" '
		{ text = $0; sub(/^[^:]*: /, "", text); name = $3; sub(/:$/, "", name) }
		/^left out / {
			reason = text
			if (reason in names) names[reason] = names[reason] ", " name
			else { names[reason] = name; order[++count] = reason }
		}
		/^to add / { remedy[reason] = text }
		/^misfit / { sub(/:$/, "", $2); misfits = misfits " " $2 }
		/^untested / { untested = 1 }
		END {
			for (i = 1; i <= count; i++) {
				reason = order[i]
				print release " keeps its own " names[reason] ": " reason "."
				if (reason in remedy) print "  " remedy[reason]
			}
			if (misfits) print "These optional fixes do not fit " release ":" misfits "."
			if (untested) print "The modules build, but have never been tested on this series."
		}' "$2/edits.log" | sed 's/^/smbdirect: /'
}

# exists PATTERN: has the shell found a file for it?
exists() {
	[ -e "$1" ]
}

# package_field FILE FORMAT: describe the Debian package that a file came from, if it did.
package_field() {
	owner=$(dpkg-query -S "$(realpath "$1")" 2>/dev/null || dpkg-query -S "$1" 2>/dev/null) ||
		return 0
	dpkg-query -W -f "$2" "${owner%%: *}"
}

package_version() {
	package_field "$1" "\${Version}"
}

# read_settings FILE: export what a shell script sets, however an editor has saved it.
read_settings() {
	export KERNEL_SOURCE='' RDMA_DIR=''
	# Its last line may be a test that does not hold for this kernel.
	[ ! -f "$1" ] || eval "$(LC_ALL=C sed '1s/^\xef\xbb\xbf//; s/\r$//' "$1")" || true
	export KERNEL_SOURCE="${KERNEL_SOURCE:-}" RDMA_DIR="${RDMA_DIR:-}"
}

# set_owner DIRECTORY: who installed a set among these modules: dkms, make or nobody.
set_owner() {
	if [ -e "$1/updates/smbdirect/from-dkms" ] || exists "$1"/updates/dkms/smbdirect.ko*; then
		echo dkms
	elif exists "$1"/updates/smbdirect/*.ko*; then
		echo make
	fi
}

refuse_other_owner() {
	[ "$1" = dkms ] ||
		die "'make install' has installed smbdirect for ${release:?}." \
		    "Remove it first: make uninstall"
	removal=$(package_removal)
	die "DKMS has installed smbdirect for $release." \
	    "Remove it first: ${removal:-make dkms-uninstall}"
}
