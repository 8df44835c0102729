# SPDX-License-Identifier: GPL-2.0

KDIR ?= /lib/modules/$(shell uname -r)/build

# Debian's own interpreter, which sees the modules that apt installs.
PYTHON3 ?= /usr/bin/python3
PYTHON = PYTHONPATH=$(CURDIR)/scripts $(PYTHON3)
PYTEST = $(PYTHON) -m pytest -c scripts/pytest.ini
# One more than two cores, since guests spend part of their time waiting.
WORKERS ?= 3

MAKEFLAGS += --no-print-directory

PRELOAD = libsmbdirect-preload.so
HOSTCC ?= cc

.PHONY: all modules clean help python setup test

all: modules $(PRELOAD) ## build the modules and the preload library (the default)

$(PRELOAD): $(wildcard scripts/preload/*.[ch]) include/uapi/smbdirect/socket.h
	HOSTCC="$(HOSTCC)" scripts/preload/build $@

modules: ## build smbdirect.ko, smbdirect_socket.ko and smbdirect_perf.ko [KDIR=kernel build directory] [ARCH=um]
	@test -f "$(KDIR)/Makefile" -a -f "$(KDIR)/include/config/auto.conf" || { \
		echo "There are no configured kernel headers in $(KDIR)."; \
		here=scripts/package release=$$(uname -r) sh -c '. $$here/remedies.sh; headers_remedy'; \
		echo "Or name a built kernel: make KDIR=/path/to/build"; exit 1; } >&2
	@for option in INFINIBAND INFINIBAND_ADDR_TRANS; do \
		grep -q "^CONFIG_$$option=[ym]" "$(KDIR)/include/config/auto.conf" || { \
		echo "The kernel in $(KDIR) lacks the RDMA core (CONFIG_$$option)."; \
		echo "Rebuild it with CONFIG_INFINIBAND and CONFIG_INFINIBAND_ADDR_TRANS,"; \
		echo "or name another: make KDIR=/path/to/build"; exit 1; } >&2; done
	@test "$(ARCH)" = um || ! grep -q '^CONFIG_UML=y' "$(KDIR)/include/config/auto.conf" || { \
		echo "The kernel in $(KDIR) is User-Mode Linux: add ARCH=um."; exit 1; } >&2
	$(MAKE) -C "$(KDIR)" M="$(CURDIR)" modules

clean: ## remove what was built in the checkout; the lab's cache stays
	@find . -name .git -prune -o \( -name '*.o' -o -name '*.ko' -o -name '*.so' -o -name '*.mod' \
		-o -name '*.mod.c' -o -name '.*.cmd' -o -name '.*.d' -o -name Module.symvers \
		-o -name modules.order -o -name __pycache__ -o -path ./build \) \
		-prune -exec rm -rf {} +

help: ## list the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

python:
	@command -v $(PYTHON3) >/dev/null || { sudo=$$([ $$(id -u) = 0 ] || echo sudo); \
		$$sudo apt-get -qq update; $$sudo apt-get -qq install -y python3; }

setup: python ## install the Debian packages that the tests and linters need
	@$(PYTHON) -m lab --all-packages

test: setup ## run the tests that take minutes, or those that match T=expression (as for pytest -k)
ifeq ($(T),)
	@$(PYTHON) -m lab fast checked lts smp
	@$(PYTEST) -n $(WORKERS) --dist loadgroup scripts/tests
else
	@$(PYTEST) -v --capture=tee-sys -k "$$T" scripts/tests
endif

-include scripts/*/targets.mk
