#!/bin/busybox sh
# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The first process of an arm64 guest. Each line that begins with "fact" is for the host.

export PATH=/usr/sbin:/usr/bin:/sbin:/bin
busybox mkdir -p /proc /sys /dev /run /tmp /mnt /etc/ksmbd /share
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t tmpfs tmpfs /share
echo "fact page $(sed -n 's/^KernelPageSize: *//p' /proc/self/smaps | head -n 1)"
for module in /modules/*; do
	insmod "$module"
done

ip link set lo up
ip link add test0 type dummy
ip link set test0 mtu 4200 up
ip address add 198.51.100.1/24 dev test0
rdma link add rxe0 type rxe netdev test0
echo 'root:x:0:0::/:/bin/sh' >/etc/passwd
printf '%s\n' '[global]' 'server signing = auto' '[share]' 'path = /share' 'read only = no' \
	>/etc/ksmbd/ksmbd.conf
: >/etc/ksmbd/ksmbdpwd.db
ksmbd.adduser -p test-only -a root
ksmbd.mountd -n &
for _ in $(seq 60); do
	grep -q : /proc/net/smbdirect/listeners || sleep 1
done

head -c 5000001 /dev/urandom >/tmp/data
for way in cache=strict cache=none sign seal; do
	mount -t cifs //198.51.100.1/share /mnt -o "rdma,user=root,pass=test-only,$way" || continue
	dd if=/tmp/data of="/mnt/$way" bs=1000000 conv=fsync 2>/dev/null
	echo 1 >/proc/sys/vm/drop_caches
	sums=$(sha256sum /tmp/data "/share/$way" "/mnt/$way" | cut -d ' ' -f 1 | xargs)
	echo "fact $way $sums $(grep role=server /proc/net/smbdirect/connections | tail -n 1)"
	umount /mnt
done
killall ksmbd.mountd
printf hard >/sys/class/ksmbd-control/kill_server
rdma link delete rxe0

for module in /suites/*; do
	insmod "$module"
done
poweroff -f
