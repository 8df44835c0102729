# SPDX-License-Identifier: GPL-2.0

.PHONY: test-crowd

test-crowd: setup ## open thousands of idle connections to ksmbd; takes 10 GiB of memory [T=]
	@$(PYTEST) -v --capture=tee-sys -k "$$T" scripts/tests/crowd_scenario.py
