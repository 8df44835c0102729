# SPDX-License-Identifier: GPL-2.0

PREFIX ?= /usr/local
SET = build/set
TOOL = $(DESTDIR)$(PREFIX)/share/smbdirect/smbdirectctl
COMPLETION = $(DESTDIR)$(PREFIX)/share/bash-completion/completions/smbdirectctl

.PHONY: deb all-modules install install-tools uninstall test-package

deb: ## build the Debian package, as build/smbdirect-dkms_VERSION_all.deb
	@scripts/package/make-deb build

all-modules: ## build smbdirect, cifs and ksmbd [KDIR=] [KERNEL_SOURCE=] [RDMA_DIR=]
	+@scripts/package/build-set "$(KDIR)" build/source $(SET)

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
	rm -rf "$(DESTDIR)$(PREFIX)/include/smbdirect" "$(DESTDIR)$(PREFIX)/share/smbdirect" \
		"$(DESTDIR)$(PREFIX)/lib/smbdirect"
	rm -f "$(DESTDIR)$(PREFIX)/sbin/smbdirectctl" "$(COMPLETION)" \
		"$(DESTDIR)$(PREFIX)/share/man/man8/smbdirectctl.8"

test-package: setup ## as root: install the package in Debian 12 and 13, and boot them [T=]
	@$(PYTEST) -v -k "$$T" scripts/tests/package_scenario.py
