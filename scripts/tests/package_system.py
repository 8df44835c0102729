# SPDX-License-Identifier: GPL-2.0
"""A copy of a Debian system from make-root, to run commands in and to boot."""

import lzma
import re
import shutil
import struct
import subprocess
import uuid
from pathlib import Path

import lab
from lab import host

SCRIPTS = lab.ROOT / "scripts/package"
CCACHE = lab.CACHE / "package/ccache"
PATH = "/usr/lib/ccache:/usr/sbin:/usr/bin:/sbin:/bin"
MODULES = ("smbdirect", "cifs", "ksmbd")
FIRMWARE = Path("/usr/share/OVMF")
# Of the file systems and the network, only these and what they need are kept.
USED = r"/(cifs|ksmbd|9p|9pnet_virtio|nls_(utf8|ascii|cp437))\.ko|^(?!kernel/(fs|net)/)"
DATA_SIZE = 9000001
INIT = """#!/busybox sh
for module in /modules/*; do /busybox insmod $module; done
/busybox mount -t 9p -o trans=virtio,version=9p2000.L,msize=512000,cache=loose root /root
exec /busybox switch_root /root {}
"""
# Stands in for kbuild where a test is about installing. Each module ends as cifsfs.c does.
# With /real-core, smbdirect.ko is compiled all the same.
FAKE_MAKE = r"""#!/bin/sh
set -e
for word; do
    case $word in
    M=* | SMBDIRECT_*=*) export "$word" ;;
    esac
done
[ "${M:-}" ] || exec /usr/bin/make "$@"
[ "${SMBDIRECT_VERSION:-}" ] || [ ! -e /real-core ] || exec /usr/bin/make "$@"
release=${2#/lib/modules/}
stub() {
    mkdir -p "$M/$(dirname "$1")"
    printf '__attribute__((section(".modinfo"))) char info[] = "%s\\0%s";' \
        "vermagic=${release%/*} SMP" "$2" | gcc -xc -c -o "$M/$1.ko" -
    echo "$M/$1.o" >>"$M/modules.order"
}
if [ "${SMBDIRECT_VERSION:-}" ]; then
    # Earlier releases, which the upgrade tests install, build both at once.
    for folder in ${SMBDIRECT_FOLDER:-client/ server/ ${SMBDIRECT_CARRIED:-}}; do
        ! grep -r '^#error on purpose' "$M/$folder" >&2 || exit 2
        stub "$(echo $folder |
            sed 's|client/|&cifs|; s|server/|&ksmbd|; s|siw/|&siw|; s|rxe/|&rdma_rxe|')" \
            "smbdirect=$SMBDIRECT_VERSION\\0source=$(tail -c 7 "$M/client/cifsfs.c")"
    done
else
    stub smbdirect${SMBDIRECT_STANDALONE:+_standalone} \
        "version=$(sed -n 's/^MODULE_VERSION("\(.*\)");/\1/p' "$M/smbdirect/main.c")"
    stub smbdirect/perf/smbdirect_perf ""
    stub smbdirect/socket/smbdirect_socket ""
    : >"$M/Module.symvers"
    echo >>/builds
fi
"""


def trusting(certificate):
    """Return the firmware's variables, with a certificate in the signature database."""
    x509, database = (uuid.UUID(text).bytes_le for text in (
        "a5c059a1-94e4-4aa7-87b5-ab155c2bf072", "d719b2cb-3d3a-4596-a3bc-dad00e67656f"))
    entry = bytes(16) + certificate
    value = x509 + struct.pack("<3I", 28 + len(entry), 0, len(entry)) + entry
    name = "db\0".encode("utf-16-le")
    # An authenticated variable that is in use, first in the store.
    variable = struct.pack("<HBxI28x2I", 0x55aa, 0x3f, 0x27, len(name), len(value))
    variable += database + name + value
    store = (FIRMWARE / "OVMF_VARS_4M.fd").read_bytes()
    return store[:100] + variable + store[100 + len(variable):]


class System:
    def __init__(self, root):
        self.root = root
        if self.kernels():
            self.kernel, = self.kernels()
            self.prune()
        # The tests compile the same files many times.
        CCACHE.mkdir(exist_ok=True)
        self.write("etc/apt/apt.conf.d/50path", f'DPkg::Path "{PATH}";\n')

    def prune(self):
        """depmod reads every module, and the tests run it often."""
        folder = self.root / "lib/modules" / self.kernel
        lines = (line.replace(":", "").split()
                 for line in (folder / "modules.dep").read_text().splitlines())
        needs = {files[0]: files for files in lines}
        used = {file for name in needs if re.search(USED, name) for file in needs[name]}
        for name in needs.keys() - used:
            (folder / name).unlink()

    def kernels(self):
        return {path.name.removeprefix("vmlinuz-") for path in self.root.glob("boot/vmlinuz-*")}

    def run(self, command, status=0, online=False):
        """Only a command that is online reaches Debian's archive."""
        done = subprocess.run(
            ["unshare", *([] if online else ["--net"]), "--pid", "--kill-child",
             f"--mount-proc={self.root}/proc",
             "sh", "-c", 'mount --bind "$0" "$1/mnt" && exec chroot "$1" sh -ec "$2"',
             CCACHE, self.root, command],
            env={"PATH": PATH, "DEBIAN_FRONTEND": "noninteractive", "CCACHE_DIR": "/mnt",
                 "CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime",
                 "CCACHE_DEPEND": "1"},
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
            timeout=3600)
        print(f"# {command}\n{done.stdout}")
        for log in self.root.glob("var/lib/dkms/smbdirect/*/build/make.log"):
            if log.name in done.stdout:
                print(log.read_text()[-3000:])
        assert done.returncode == status
        return done.stdout.strip()

    def add_kernel(self, packages):
        before = self.kernels()
        output = self.run(f"apt-get install -y {packages}")
        kernel, = self.kernels() - before
        return kernel, output

    def write(self, path, text):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def shrink_source(self):
        self.run("[ ! -e /opt/part.tar.xz ] || mv /opt/part.tar.xz /usr/src/linux-source-*.tar.xz")

    def install(self, deb="/smbdirect.deb"):
        self.shrink_source()
        return self.run(f"dpkg -i {deb}")

    def fake_builds(self, fake=True):
        path = self.root / "usr/lib/ccache/make"
        path.unlink(missing_ok=True)
        if fake:
            path.write_text(FAKE_MAKE)
            path.chmod(0o755)

    def module(self):
        """Name the package as DKMS does."""
        return "smbdirect/" + self.run("dpkg-query -Wf '${Version}' smbdirect-dkms")

    def builds(self):
        """Count the faked builds."""
        return len((self.root / "builds").read_text())

    def assert_own_intact(self, kernel):
        self.run(f"cd /; grep -hF '/{kernel}/kernel/' /var/lib/dpkg/info/linux-*.md5sums | "
                 "grep -E '/(cifs|ksmbd).ko' | md5sum --check --quiet")

    def assert_ours(self, kernel, without=()):
        version = self.run(f"modinfo -k {kernel} -F version smbdirect")
        assert version
        for name in without:
            assert f"/{kernel}/kernel/" in self.run(f"modinfo -k {kernel} -n {name}")
        for name in {*MODULES, "smbdirect_perf", "smbdirect_socket"} - set(without):
            assert f"/{kernel}/updates/smbdirect/" in self.run(f"modinfo -k {kernel} -n {name}")
            assert self.run(f"modinfo -k {kernel} -F vermagic {name}").split()[0] == kernel
        for name in {"cifs", "ksmbd"} - set(without):
            assert self.run(f"modinfo -k {kernel} -F smbdirect {name}") == version
        assert not self.run(f"/lib/modules/{kernel}/updates/smbdirect/load --obstacle")
        self.assert_own_intact(kernel)
        # Debian 12's DKMS cleans up after a kernel only if the status has no remark.
        assert "(" not in self.run(f"dkms status -k {kernel}")

    def assert_stock(self, kernel):
        for path in self.run(f"modinfo -k {kernel} -n cifs ksmbd").splitlines():
            assert f"/{kernel}/kernel/" in path
        self.assert_own_intact(kernel)
        assert not list(self.root.glob(f"lib/modules/{kernel}/updates/*/*"))
        assert "installed" not in self.run(f"dkms status -k {kernel}")
        self.run("dpkg --audit | diff - /dev/null")

    def boot(self, arguments="", key=None, init="/guest.sh", cable=None):
        """Run a first process on the system's first kernel, and return the facts that it leaves."""
        initrd = self.root / "tmp/initrd"
        results = self.root / "results"
        for folder in (initrd, results):
            shutil.rmtree(folder, ignore_errors=True)
        for folder in (initrd / "modules", initrd / "root", results):
            folder.mkdir(parents=True)
        needed = self.run(f"modprobe -S {self.kernel} -aD virtio_pci 9pnet_virtio 9p")
        for number, path in enumerate(dict.fromkeys(re.findall(r"insmod /(\S+)", needed))):
            module = (self.root / path).read_bytes()
            (initrd / f"modules/{number:02}.ko").write_bytes(
                lzma.decompress(module) if path.endswith(".xz") else module)
        shutil.copy(self.root / "bin/busybox", initrd)
        (initrd / "init").write_text(INIT.format(init))
        (initrd / "init").chmod(0o755)
        shutil.copy(SCRIPTS / "guest.sh", self.root)
        host.run("sh", "-c", "find . | cpio -o -H newc >../initrd.cpio", cwd=initrd)
        firmware = []
        if key:
            variables = self.root / "tmp/variables.fd"
            variables.write_bytes(trusting((self.root / key).read_bytes()))
            code = FIRMWARE / "OVMF_CODE_4M.fd"
            firmware = ["-drive", f"if=pflash,format=raw,readonly=on,file={code}",
                        "-drive", f"if=pflash,format=raw,file={variables}"]
        network = ["-nic", "none"] if not cable else [
            "-netdev", f"socket,id=cable,fd={cable.fileno()}",
            "-device", "virtio-net-pci,netdev=cable,romfile="]
        subprocess.run([
            "timeout", "1800", "qemu-system-x86_64", "-accel", "tcg", "-m", "1G", *network,
            "-display", "none", "-monitor", "none", "-serial", "stdio", "-no-reboot",
            "-virtfs", f"local,path={self.root},mount_tag=root,security_model=none,multidevs=remap",
            "-kernel", self.root / f"boot/vmlinuz-{self.kernel}", "-initrd", f"{initrd}.cpio",
            "-append", f"console=ttyS0 quiet oops=panic panic=-1 {arguments}", *firmware],
            stdin=subprocess.DEVNULL, pass_fds=[cable.fileno()] if cable else [], check=True)
        facts = {path.name: path.read_text().strip() for path in results.iterdir()}
        print(facts.get("doctor"))
        assert facts["release"] == self.kernel
        assert not re.search(r"WARNING: CPU|BUG: |Oops|Call Trace", facts["dmesg"]), facts["dmesg"]
        assert init != "/guest.sh" or facts["tcp.client"] == facts["tcp.server"] == facts["data"]
        return facts

    def assert_own_serve_tcp(self, arguments):
        """Boot so that ours are refused, and return what doctor says of it."""
        facts = self.boot(arguments)
        assert facts["cifs.taint"] == facts["ksmbd.taint"] == ""
        assert "smbdirect.taint" not in facts and facts["plain.error"]
        assert "smbdirect: not using our smbdirect" in facts["dmesg"]
        return " ".join(facts["doctor"].split())

    def assert_rdma_works(self, arguments="", key=None):
        facts = self.boot(arguments, key)
        assert {"cifs", "ksmbd"} <= set(facts["holders"].split())
        assert facts["tcp.moved"] == "0"
        for way in ("plain", "sign", "seal"):
            assert not facts[f"{way}.error"], facts["dmesg"]
            assert facts[f"{way}.client"] == facts[f"{way}.server"] == facts["data"]
            assert int(facts[f"{way}.moved"]) >= 2 * DATA_SIZE
