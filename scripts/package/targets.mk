# SPDX-License-Identifier: GPL-2.0

PREFIX ?= /usr/local
SET = build/set
TOOL = $(DESTDIR)$(PREFIX)/share/smbdirect/smbdirectctl
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/smbdirectctl

.PHONY: deb all-modules fetch-source install install-tools uninstall uninstall-tools \
	dkms-install dkms-uninstall patches test-package

deb: ## build the Debian package, as build/smbdirect-dkms_VERSION_all.deb
	@scripts/package/make-deb build

all-modules: ## build smbdirect, cifs and ksmbd [KDIR=] [KERNEL_SOURCE=] [RDMA_DIR=]
	+@scripts/package/build-set "$(KDIR)" build/source $(SET)

fetch-source: ## download the source of a Debian kernel, for all-modules and install [KDIR=]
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
	install -d "$(DESTDIR)$(PREFIX)/sbin"
	ln -sf ../share/smbdirect/smbdirectctl/smbdirectctl "$(DESTDIR)$(PREFIX)/sbin"

uninstall: ## undo make install, which brings the kernel's own cifs and ksmbd back [KDIR=]
	@scripts/package/install-set "$(KDIR)"
	@$(MAKE) uninstall-tools

uninstall-tools:
	rm -rf "$(DESTDIR)$(PREFIX)/include/smbdirect" "$(DESTDIR)$(PREFIX)/share/smbdirect" \
		"$(DESTDIR)$(PREFIX)/lib/smbdirect"
	rm -f "$(DESTDIR)$(PREFIX)/sbin/smbdirectctl" "$(COMPLETION)" \
		"$(DESTDIR)$(PREFIX)/share/man/man8/smbdirectctl.8"

dkms-install: $(PRELOAD) ## without apt: install, and have DKMS build the set for each kernel [PREFIX=]
	@PREFIX="$(PREFIX)" scripts/package/register add
	@$(MAKE) install-tools
	install -D -m 644 -t "$(PREFIX)/lib/smbdirect" $(PRELOAD)

dkms-uninstall: ## undo make dkms-install; the settings and the kept source stay [PREFIX=]
	@PREFIX="$(PREFIX)" scripts/package/register remove
	@$(MAKE) uninstall-tools

patches: ## write our edits to KERNEL_SOURCE=tree as patches for its maintainers, in build/patches
	@$(PYTHON) -m package.patches "$(KERNEL_SOURCE)" build/patches

test-package: setup ## as root: install the package in Debian 12 and 13, and boot them [T=]
	@$(PYTEST) -v -k "$$T" scripts/tests/package_scenario.py
