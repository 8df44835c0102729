#!/bin/sh
# SPDX-License-Identifier: GPL-2.0
# The first process of a QEMU guest whose root is a Debian system from make-root. It
# mounts a ksmbd share in several ways, and leaves what it saw in /results, a file a fact.

export PATH=/usr/sbin:/usr/bin:/sbin:/bin LC_ALL=C
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
for folder in /run /tmp /mnt /etc/ksmbd; do
	mount -t tmpfs tmpfs $folder
done
cd /results || exit

# Bytes that have crossed SMB Direct in messages and by RDMA, on all connections.
moved() {
	tr ' ' '\n' </proc/net/smbdirect/connections |
		awk -F = '$1 ~ /^(sent|rdma_read|rdma_write)_bytes$/ { n += $2 } END { print n + 0 }'
}

# copy NAME OPTIONS: write the data, and read it back past the client's cache.
copy() {
	mount -t cifs //192.0.2.1/share /mnt -o "user=root,pass=test-only$2" 2>"$1.error" || return
	cp /tmp/data "/mnt/$1" && sync "/mnt/$1"
	echo 1 >/proc/sys/vm/drop_caches
	sha256sum <"/mnt/$1" >"$1.client"
	sha256sum <"/tmp/share/$1" >"$1.server"
	[ ! -e /proc/net/smbdirect ] || moved >"$1.moved"
	umount /mnt
}

finish() {
	uname -r >release
	ls /sys/module/smbdirect/holders >holders
	for name in smbdirect cifs ksmbd; do
		cat /sys/module/$name/taint >$name.taint || rm $name.taint
	done
	smbdirectctl doctor >/results/doctor 2>&1
	dmesg >/results/dmesg
	sync
	exec busybox poweroff -f
}

# The kernel asks for cifs itself, at the first mount.
modprobe -a dummy rdma_rxe ksmbd || finish
ip link set lo up
ip link add test0 up mtu 4200 type dummy
ip address add 192.0.2.1/24 dev test0
rdma link add rxe0 type rxe netdev test0

mkdir /tmp/share
printf '%s\n' '[global]' 'server signing = auto' \
	'[share]' 'path = /tmp/share' 'read only = no' >/etc/ksmbd/ksmbd.conf
: >/etc/ksmbd/ksmbdpwd.db
ksmbd.adduser -p test-only -a root
ksmbd.mountd -n &
until ss -ltn | grep -q ':445 '; do
	sleep 1
done
if [ -e /proc/net/smbdirect ]; then
	until grep -q : /proc/net/smbdirect/listeners; do
		sleep 1
	done
fi

head -c 9000001 /dev/urandom >/tmp/data
sha256sum </tmp/data >data
copy tcp ''
copy plain ,rdma
copy sign ,rdma,sign
copy seal ,rdma,seal

finish
