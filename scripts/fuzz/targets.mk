# SPDX-License-Identifier: GPL-2.0

.PHONY: fuzz fuzz-smb2 fuzz-transform

fuzz: setup ## fuzz the protocol rules under ASan and UBSan [MINUTES=20]
	@$(PYTHON) -m fuzz "$(or $(MINUTES),20)" transport

fuzz-smb2: setup ## the same for the SMB2 translation [MINUTES=20]
	@$(PYTHON) -m fuzz "$(or $(MINUTES),20)" smb2

fuzz-transform: setup ## the same for the RDMA transforms' format [MINUTES=20]
	@$(PYTHON) -m fuzz "$(or $(MINUTES),20)" transform
