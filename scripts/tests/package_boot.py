# SPDX-License-Identifier: GPL-2.0
"""What a system needs to boot under systemd, with an RDMA device that comes after ksmbd."""

FILES = {
    "etc/fstab": "//192.0.2.1/share /srv/mounted cifs rdma,hard,_netdev,nofail,user=root,"
                 "pass=test-only,x-systemd.requires=sys-subsystem-rdma-devices-rxe0.device,"
                 "x-systemd.mount-timeout=600 0 0\n",
    "etc/systemd/system.conf.d/slow.conf": "[Manager]\nDefaultDeviceTimeoutSec=900\n"
                                           "DefaultTimeoutStartSec=900\n",
    "etc/ksmbd/ksmbd.conf": "[share]\npath = /srv/share\nread only = no\n",
    "etc/systemd/system/test.target": "[Unit]\nRequires=basic.target\nWants=ksmbd.service "
                                      "remote-fs.target smbd.service test.service\n",
    "etc/systemd/system/test.service": "[Service]\nType=oneshot\nExecStart=/bin/sh /test.sh\n",
    # Samba conflicts with ksmbd-tools, so this stands in for its unit and its program.
    "etc/systemd/system/smbd.service": "[Service]\nType=oneshot\nEnvironment=SMBDOPTIONS=-d1\n"
                                       "ExecStart=/bin/false\n",
    "usr/sbin/smbd": '#!/bin/sh\necho "$LD_PRELOAD $*" >/results/smbd\n',
    "test.sh": """
cd /results
modprobe -a dummy rdma_rxe
ip link add test0 up mtu 4200 type dummy
ip address add 192.0.2.1/24 dev test0
until ss -Hltn | grep -q ':445 '; do sleep 1; done
systemctl is-active srv-mounted.mount >mount.before
rdma link add rxe0 type rxe netdev test0
systemctl start srv-mounted.mount smbd.service
echo arrived >/srv/mounted/file
sync /srv/mounted/file
cat /srv/share/file >file
systemctl is-enabled smbdirect-metrics.timer >timer
systemctl start smbdirect-metrics.timer smbdirect-metrics.service
cp /var/lib/prometheus/node-exporter/smbdirect.prom metrics
uname -r >release
journalctl -b >journal
dmesg >dmesg
sync
exec busybox poweroff -f
""",
}
PREPARE = """
apt-get install -y systemd udev
mkdir -p /srv/share /srv/mounted /var/lib/prometheus/node-exporter
chmod +x /usr/sbin/smbd
: >/etc/ksmbd/ksmbdpwd.db
ksmbd.adduser -p test-only -a root
install -D -m 644 /usr/share/smbdirect/smbd-rdma.conf /etc/systemd/system/smbd.service.d/rdma.conf
"""
