# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# What the build scripts ask about a kernel. $kdir is its headers or build directory.

PATH=$PATH:/usr/sbin:/sbin

# die LINE...
die() {
	printf 'smbdirect: %s\n' "$@" >&2
	exit 1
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

# Those of cifs and ksmbd that the kernel has.
consumers() {
	[ -z "$(config CIFS)" ] || echo cifs
	[ -z "$(config SMB_SERVER)" ] || echo ksmbd
}

# The version of the Debian package that a file came from, if it did.
package_version() {
	owner=$(dpkg-query -S "$(realpath "$1")" 2>/dev/null || dpkg-query -S "$1" 2>/dev/null) ||
		return 0
	dpkg-query -W -f '${Version}' "${owner%%: *}"
}

# Where a set of modules is for its kernel's modprobe: check_installed RELEASE DIRECTORY
check_installed() {
	for name in smbdirect $(consumers); do
		found=$(modinfo -k "$1" -n "$name") &&
			[ "$(realpath "${found%/*}")" = "$(realpath "$2")" ] && continue
		echo "smbdirect: modprobe would load ${found:-nothing} for $name." >&2
		echo "smbdirect: Remove that copy, or its rule in /etc/depmod.d." >&2
		return 1
	done
}

# Modules that are in memory stay as they were.
mention_reload() {
	[ "$1" = "$(uname -r)" ] || return 0
	for name in cifs ksmbd smbdirect; do
		[ ! -e "/sys/module/$name/initstate" ] ||
			echo "smbdirect: $name is loaded; unload it, or reboot, to change over."
	done
}
