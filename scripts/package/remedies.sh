# SPDX-License-Identifier: GPL-2.0
# shellcheck shell=sh
# The commands that our messages name, for the distribution that they are printed on.
# smbdirectctl has the same knowledge in distribution.py.

# debian, ubuntu, proxmox, fedora (with RHEL and its rebuilds), arch, or nothing.
distribution() {
	case ${release:-} in *-pve) echo proxmox && return ;; esac
	for os in "${DESTDIR:-}/etc/os-release" /etc/os-release /usr/lib/os-release; do
		[ -f "$os" ] || continue
		sed -En 's/^ID(_LIKE)?=//p' "$os" | grep -Eow 'debian|ubuntu|fedora|rhel|arch' |
			sed 's/rhel/fedora/' | sort -r | head -n 1
		return
	done
}

# How to get the headers of $release.
headers_remedy() {
	case $(distribution) in
	debian | ubuntu) echo "Run: apt install linux-headers-$release" ;;
	proxmox) echo "Run: apt install proxmox-headers-$release" ;;
	fedora) echo "Run: dnf install kernel-devel-$release" ;;
	arch) echo "Run: pacman -S $(cat "/lib/modules/$release/pkgbase" 2>/dev/null ||
		echo linux)-headers" ;;
	*) echo "Install the headers of that kernel." ;;
	esac
}

# Where the source of $release comes from, where we cannot download it.
source_origin() {
	case $(distribution) in
	proxmox) echo "pve-kernel at that version, after 'make build-dir-fresh'" ;;
	fedora) echo "the kernel's source RPM, after 'rpmbuild -bp'" ;;
	arch) echo "the kernel's PKGBUILD, after 'makepkg -o'" ;;
	*) echo "with its distribution's patches" ;;
	esac
}

# How to replace $source, which is only a part of the source of $release.
whole_source_remedy() {
	case $(distribution):${source:-} in
	debian:/var/lib/smbdirect-dkms/* | ubuntu:/var/lib/smbdirect-dkms/*)
		echo "Run: smbdirect-dkms fetch $release"
		;;
	*) echo "Set KERNEL_SOURCE to this kernel's whole source tree, and build again." ;;
	esac
}

# The command that removes our package; nothing, if no package has installed us.
package_removal() {
	step=/usr/lib/smbdirect-dkms/step
	if dpkg-query -S $step >/dev/null 2>&1; then
		echo "apt remove smbdirect-dkms"
	elif [ "$(distribution)" = fedora ] && rpm -qf $step >/dev/null 2>&1; then
		echo "dnf remove smbdirect-dkms"
	elif [ "$(distribution)" = arch ] && pacman -Qo $step >/dev/null 2>&1; then
		echo "pacman -R smbdirect-dkms"
	fi
}

# The certificate that DKMS signs with.
dkms_key() {
	key=$(cat /etc/dkms/framework.conf /etc/dkms/framework.conf.d/*.conf 2>/dev/null |
		sed -n 's/^[[:space:]]*mok_certificate=//p' | tr -d "\"'\r" | tail -n 1)
	[ -n "$key" ] || [ "$(distribution)" != ubuntu ] || key=/var/lib/shim-signed/mok/MOK.der
	echo "${key:-/var/lib/dkms/mok.pub}"
}
