# SPDX-License-Identifier: GPL-2.0

.PHONY: test-rest test-crowd test-doctor test-parity test-samba test-transforms

test-crowd: setup ## open thousands of idle connections to ksmbd; takes 10 GiB of memory [T=]
	@$(PYTEST) -v --capture=tee-sys -k "$$T" scripts/tests/crowd_scenario.py

test-doctor: setup ## compare doctor's verdict with a real mount, in every set-up of its table [T=]
	@SMBDIRECT_SLOW=1 $(PYTEST) -n $(WORKERS) -v -k "$$T" scripts/tests/test_doctor.py \
		scripts/tests/test_trial.py

test-parity: setup ## put the same faults on mounts over TCP and RDMA, and compare what they lose [T=]
	@SMBDIRECT_SLOW=1 $(PYTEST) -v -rP -k "$$T" scripts/tests/test_parity.py

test-samba: setup ## smbd with every pairing, multichannel, Debian 13's release and smbtorture [T=]
	@$(PYTEST) -n $(WORKERS) -v -rP -k "$$T" scripts/tests/samba_scenario.py

test-transforms: setup ## fsx and large copies, signed and sealed, on each kernel and driver [T=]
	@SMBDIRECT_SLOW=1 $(PYTEST) -n $(WORKERS) -v -k "$$T" scripts/tests/test_transforms.py \
		scripts/tests/transforms_scenario.py

# Every target named test-* is among them, whichever folder adds it.
REST = $(filter-out test-rest,$(shell sed -n 's/^\(test-[a-z0-9-]*\):.*/\1/p' $(MAKEFILE_LIST))) \
	kunit matrix fuzz fuzz-smb2 fuzz-transform soak

test-rest: ## as root, for hours: every test that make test leaves out
	@failed=; for target in $(REST); do $(MAKE) $$target || failed="$$failed $$target"; done; \
		[ -z "$$failed" ] || { echo "These failed:$$failed" >&2; exit 1; }
