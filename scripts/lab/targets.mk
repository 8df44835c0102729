# SPDX-License-Identifier: GPL-2.0

MINUTES ?= 20

.PHONY: demo demo-samba kunit matrix soak test-arm64

demo: python ## mount a share over RDMA in a guest, and copy a file there and back
	@$(PYTHON) -m lab fast
	@$(PYTHON) -m lab.demo

demo-samba: python ## the same, with Debian's unmodified smbd as the server
	@$(PYTHON) -m lab fast
	@$(PYTHON) -m lab.demo samba

kunit: python ## run the KUnit suites with the kernel's kunit.py, or those that match T=glob
	@$(PYTHON) -m lab
	@$(PYTHON) -m lab.intree $(if $(T),"$$T")

matrix: setup ## build the set for each series of Linux in Debian's archive, and boot some [ARGS=--help]
	@$(PYTHON) -m lab.matrix $(ARGS)

test-arm64: setup ## in QEMU: the KUnit suites and a mount with 64 KiB pages, and big-endian [T=]
	@$(PYTHON) -m lab.arm64 $(if $(T),"$$T")

soak: setup ## run all the live and fault tests on two CPUs, then disturb a busy mount for MINUTES=20
	@$(PYTHON) -m lab smp
	@SMBDIRECT_KERNEL=smp $(PYTEST) -m smp scripts/tests
	@$(PYTHON) -m lab.soak --minutes "$(MINUTES)"
