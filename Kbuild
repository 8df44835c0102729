# SPDX-License-Identifier: GPL-2.0

# RDMA_DIR names a vendor RDMA stack, with include/ and Module.symvers in it.
ifneq ($(RDMA_DIR),)
NOSTDINC_FLAGS += -I$(RDMA_DIR)/include -I$(RDMA_DIR)/include/uapi
export NOSTDINC_FLAGS
KBUILD_EXTRA_SYMBOLS += $(RDMA_DIR)/Module.symvers
endif

compat := $(firstword $(wildcard $(src)/smbdirect/compat $(srctree)/$(src)/smbdirect/compat))
include $(compat)/Kbuild.probes
probe = $(if $(call declares,$(1),$(2)),-DSMBDIRECT_HAVE_$(3))

subdir-ccflags-y += $(call probe,rdma/rdma_cm.h,rdma_restrict_node_type,RESTRICT_NODE_TYPE)
subdir-ccflags-y += $(call probe,linux/net.h,struct sockaddr .vaddr,SIZED_SOCKADDR)
subdir-ccflags-y += $(call probe,uapi/linux/in.h,IPPROTO_[A-Z_]* *= *257,PROTOCOL_257)
subdir-ccflags-y += -I$(src)/include
ccflags-y += -I$(src)/smbdirect

ifdef KBUILD_EXTMOD
# Some kernels declare this function and do not export it.
symvers := $(wildcard $(or $(RDMA_DIR),$(objtree))/Module.symvers)
subdir-ccflags-y += $(if $(symvers),$(shell grep -qw ib_device_get_netdev $(symvers) || \
	echo -DSMBDIRECT_LACKS_GET_NETDEV))

# SMBDIRECT_STANDALONE=y is for a kernel whose cifs or ksmbd goes on using the kernel's
# own smbdirect.ko. Ours then has another name, and lacks the kernel's interface.
obj-m += $(if $(SMBDIRECT_STANDALONE),smbdirect_standalone.o,smbdirect.o)
smbdirect_standalone-y = $(smbdirect-y)
obj-m += $(if $(wildcard $(src)/smbdirect/perf/Kbuild),smbdirect/perf/)
obj-m += $(if $(wildcard $(src)/smbdirect/socket/Kbuild),smbdirect/socket/)
else
obj-$(CONFIG_SMBDIRECT_SOCKET) += smbdirect/socket/
obj-$(CONFIG_SMBDIRECT) += smbdirect.o kunit/
obj-$(CONFIG_SMBDIRECT_PERF) += smbdirect/perf/
endif

smbdirect-y := smbdirect/main.o
smbdirect-y += $(addprefix smbdirect/protocol/, \
	credits.o depths.o descriptors.o keepalive.o negotiate.o reassembly.o window.o wire.o)
smbdirect-y += $(addprefix smbdirect/core/, \
	allow.o budget.o conn.o counters.o device.o failure.o limits.o options.o param.o pernet.o \
	quirks.o trace.o tuning.o)
smbdirect-y += $(addprefix smbdirect/data/, \
	async.o buffer.o cost.o mr_pool.o path.o queue.o recv.o region.o second_qp.o send.o sg.o \
	slots.o timer.o transfer.o trim.o write_behind.o)
smbdirect-y += $(addprefix smbdirect/setup/, \
	admission.o backlog.o cm.o connect.o dial.o endpoint.o handshake.o lifetime.o listen.o \
	route.o wakeup.o)
smbdirect-y += smbdirect/status/control.o smbdirect/status/proc.o

# The kernel's own interface, unless its transport is built in and owns the names.
# Inside a kernel tree, CONFIG_SMBDIRECT means us.
ifneq ($(if $(SMBDIRECT_STANDALONE),,$(wildcard $(srctree)/include/linux/smbdirect.h)),)
ifneq ($(and $(KBUILD_EXTMOD),$(CONFIG_SMBDIRECT)),y)
ccflags-y += -DSMBDIRECT_HAVE_MAINLINE
smbdirect-y += $(addprefix smbdirect/mainline/, debugdata.o io.o socket.o)
endif
endif
