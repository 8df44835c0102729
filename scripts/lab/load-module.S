/* SPDX-License-Identifier: GPL-2.0 */
/* The first process of a big-endian arm64 guest, for which Debian has no C library. */
	.globl	_start
_start:
	adr	x1, path
	mov	x2, #0
	mov	x8, #56			/* openat */
	svc	#0
	adr	x1, nothing
	mov	x8, #273		/* finit_module */
	svc	#0
	ldr	x0, =0xfee1dead
	ldr	x1, =0x28121969
	ldr	x2, =0x4321fedc		/* power off */
	mov	x8, #142		/* reboot */
	svc	#0
path:	.ascii	"/suites.ko"
nothing: .byte	0
