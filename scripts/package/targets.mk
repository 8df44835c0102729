# SPDX-License-Identifier: GPL-2.0

PREFIX ?= /usr/local
SBIN ?= $(PREFIX)/sbin
# Where systemd and udev look.
SYSTEM_LIB ?= $(PREFIX)/lib
SET = build/set
BUNDLE = build/bundle/smbdirect
TOOL = $(DESTDIR)$(PREFIX)/share/smbdirect/smbdirectctl
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/smbdirectctl

.PHONY: deb rpm pkgbuild bundle all-modules fetch-source install install-tools install-package \
	uninstall uninstall-tools dkms-install dkms-uninstall patches test-package

deb: ## build the Debian package, as build/smbdirect-dkms_VERSION_all.deb
	@scripts/package/make-deb build

rpm: ## build the package for RHEL and Fedora, as build/smbdirect-dkms-VERSION-1.noarch.rpm
	@scripts/package/make-rpm build

pkgbuild: ## write build/arch/PKGBUILD, for Arch's makepkg
	@scripts/package/make-pkgbuild build/arch

bundle: all-modules $(PRELOAD) ## pack the modules and tools for a host with a read-only root KDIR=
	rm -rf $(BUNDLE)
	@$(MAKE) -s install-tools DESTDIR= PREFIX=$(BUNDLE) SBIN=$(BUNDLE)/sbin
	install -D -m 644 -t $(BUNDLE)/lib/smbdirect $(PRELOAD)
	install -D -m 644 -t $(BUNDLE)/modules $(SET)/modules/*
	install -D -t $(BUNDLE)/scripts $(addprefix scripts/package/, \
		common.sh remedies.sh install-set load modprobe.conf)
	install -t $(BUNDLE) scripts/package/activate
	tar -C $(dir $(BUNDLE)) --owner=0 --group=0 -czf build/smbdirect-bundle.tar.gz smbdirect

all-modules: ## build the transport, and cifs and ksmbd if they can be [KDIR=] [KERNEL_SOURCE=] [RDMA_DIR=]
	+@scripts/package/build-set "$(KDIR)" build/source $(SET)

# With -j, the build must not overtake the download.
all-modules: $(filter fetch-source,$(MAKECMDGOALS))

fetch-source: ## download a Debian or Ubuntu kernel's source, for all-modules and install [KDIR=]
	@scripts/package/find-source --fetch "$(KDIR)" build/source

install: all-modules $(PRELOAD) ## build and install them without DKMS [DESTDIR=] [PREFIX=/usr/local]
	@scripts/package/install-set "$(KDIR)" $(SET)/modules
	@$(MAKE) install-tools
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/lib/smbdirect" $(PRELOAD)

install-tools:
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/include/smbdirect" include/smbdirect/smbdirect.h \
		include/uapi/smbdirect/socket.h
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/smbdirect" scripts/systemd/smbd-rdma.conf \
		scripts/smbdirectctl/alerts.yml
	install -D -m 644 scripts/smbdirectctl/completion.bash "$(COMPLETION)"
	install -D -m 644 -t "$(DESTDIR)$(PREFIX)/share/man/man8" scripts/smbdirectctl/smbdirectctl.8
	install -D -m 644 -t "$(TOOL)" scripts/smbdirectctl/*.py
	install -t "$(TOOL)" scripts/smbdirectctl/smbdirectctl
	install -d "$(DESTDIR)$(SBIN)"
	ln -sfr "$(TOOL)/smbdirectctl" "$(DESTDIR)$(SBIN)"

# What every package holds.
install-package: install-tools
	DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" SBIN="$(SBIN)" scripts/package/register files
	install -d "$(DESTDIR)$(PREFIX)/lib/smbdirect"
	install -D -m 644 -t "$(DESTDIR)$(SYSTEM_LIB)/systemd/system" scripts/systemd/smbdirect-metrics.*
	install -D -m 644 -t "$(DESTDIR)$(SYSTEM_LIB)/udev/rules.d" scripts/systemd/90-smbdirect.rules
	python3 -I scripts/package/flatten.py "$(DESTDIR)$(PREFIX)/share/doc/smbdirect-dkms"
	install -m 644 CHANGELOG.md "$(DESTDIR)$(PREFIX)/share/doc/smbdirect-dkms"

uninstall: ## undo make install, which brings the kernel's own cifs and ksmbd back [KDIR=]
	@scripts/package/install-set "$(KDIR)"
	@$(MAKE) uninstall-tools

uninstall-tools:
	rm -rf "$(DESTDIR)$(PREFIX)/include/smbdirect" "$(DESTDIR)$(PREFIX)/share/smbdirect" \
		"$(DESTDIR)$(PREFIX)/lib/smbdirect"
	rm -f "$(DESTDIR)$(SBIN)/smbdirectctl" "$(COMPLETION)" \
		"$(DESTDIR)$(PREFIX)/share/man/man8/smbdirectctl.8"

dkms-install: $(PRELOAD) ## without a package: install, and have DKMS build the set for each kernel [PREFIX=]
	@PREFIX="$(PREFIX)" scripts/package/register add
	@$(MAKE) install-tools
	install -D -m 644 -t "$(PREFIX)/lib/smbdirect" $(PRELOAD)

dkms-uninstall: ## undo make dkms-install; changed settings and the kept source stay [PREFIX=]
	@PREFIX="$(PREFIX)" scripts/package/register remove
	@$(MAKE) uninstall-tools

patches: ## write our edits to KERNEL_SOURCE=tree as patches for its maintainers, in build/patches
	@$(PYTHON) -m package.patches "$(KERNEL_SOURCE)" build/patches

test-package: setup ## as root: install the package in Debian 12 and 13, and boot them [T=]
	@$(PYTEST) -v -k "$$T" scripts/tests/package_scenario.py
