# SPDX-License-Identifier: GPL-2.0
"""The README's commands, and what it takes to type them into a chroot and then a guest."""

import re

ADD_USER = """
useradd -m alice
echo 'alice ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/alice
echo 'Defaults env_keep += "PASSWD DEBIAN_FRONTEND", !fqdn' >>/etc/sudoers.d/alice
"""
TYPE_BEFORE = ADD_USER + """
chown -R alice /srv/smbdirect.git
runuser -u alice -- env -C /home/alice HOME=/home/alice bash -ex /before.sh
apt-get install --download-only ksmbd-tools cifs-utils
"""
TYPE_AFTER = """
cd /results
modprobe dummy
ip link add eth0 up type dummy
ip address add 192.0.2.1/24 dev eth0
runuser -u alice -- env PASSWD=test-only DEBIAN_FRONTEND=noninteractive PATH=/usr/bin:/bin \\
    bash -ex /after.sh >typed 2>&1 </dev/null
echo $? >status
head -c 9000001 /dev/urandom | tee /mnt/file | sha256sum >data
sync /mnt/file
echo 1 >/proc/sys/vm/drop_caches
sha256sum </mnt/file >returned
sha256sum </srv/share/file >served
uname -r >release
dmesg >dmesg
sync
exec busybox poweroff -f
"""
# For a server whose client is another guest, which ends the test by making a file.
SERVE = """
cd /results
mount -t tmpfs -o mode=755 tmpfs /srv
modprobe virtio_net
ip link set eth0 up
ip address add 192.0.2.1/24 dev eth0
runuser -u alice -- env PATH=/usr/bin:/bin bash -ex /after.sh >typed 2>&1 </dev/null
echo $? >status
for _ in $(seq 900); do [ -e /srv/share/done ] || [ "$(cat status)" != 0 ] || sleep 1; done
smbdirectctl doctor >doctor 2>&1
echo $? >doctor.status
systemctl stop smbd ksmbd
ksmbd.control -s
for _ in $(seq 20); do modprobe -r ksmbd smbdirect_socket smbdirect && break; sleep 1; done
ls /sys/module >modules
uname -r >release
dmesg >dmesg
sync
exec busybox poweroff -f
"""
# The guest is slower than a typist, who would also answer the prompts.
TYPIST = """sudo() {
    case $1 in
    ksmbd.adduser) command sudo "$@" -p test-only ;;
    smbpasswd) printf 'test-only\\ntest-only\\n' | command sudo smbpasswd -s "${@:2}" ;;
    apt) [ -e /installed ] || command sudo "$@" ;;
    mount) until ss -Hltn | grep -q :445; do sleep 1; done; sleep 5; command sudo "$@" ;;
    *) command sudo "$@" ;;
    esac
}
"""


def commands(readme, server, *without):
    """Return those before the reboot, and after it, but for the lines that have given words."""
    section = readme.partition("## From a clone to a mount")[2].partition("\n## ")[0]
    both, samba, ksmbd, client = re.findall(r"(?s)```sh\n(.*?)```", section)
    lines = (both + {"samba": samba, "ksmbd": ksmbd}[server] + client).splitlines()
    text = "\n".join(line for line in lines if not any(words in line for words in without))
    before, after = re.split(r"sudo reboot.*", text.replace(" URL ", " /srv/smbdirect.git "))
    return before, after


def files(before, after, test=TYPE_AFTER):
    return {
        "before.sh": before, "after.sh": TYPIST + after, "test.sh": test,
        "etc/apt/apt.conf.d/50yes": 'APT::Get::Assume-Yes "true";\n',
        "etc/hosts": "127.0.0.1 localhost\n", "etc/hostname": "localhost\n",
        "etc/systemd/system/test.target": "[Unit]\nRequires=basic.target\nWants=test.service\n",
        "etc/systemd/system/test.service": "[Service]\nType=oneshot\nExecStart=/bin/sh /test.sh\n",
    }
