# SPDX-License-Identifier: GPL-2.0

.PHONY: bench bench-doc

bench: setup ## compare with the kernel's module and bare verbs [ARGS=all] [ARGS=--help]
	@$(PYTHON) -m bench $(ARGS)

bench-doc: python ## put the latest full benchmark results into the performance page and the README
	@$(PYTHON) -m bench --write-doc
