# `make peers` installs the race's peers: one environment for each file in benchmarks/peers.
# They lie in the folder FASTSEARCH_PEERS, which several checkouts can share.
# Each has lazy_loader, since the workloads import fastsearch.
# An environment that cannot be built does not stop the race, which reports its peers as missing.

PYTHON ?= python3
export FASTSEARCH_PEERS ?= $(CURDIR)
PEERS := $(patsubst benchmarks/peers/%.txt,$(FASTSEARCH_PEERS)/.venv-peers-%/installed,$(wildcard benchmarks/peers/*.txt))

.PHONY: peers
peers: $(PEERS)

$(FASTSEARCH_PEERS)/.venv-peers-%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	-$(@D)/bin/pip install --quiet lazy_loader --requirement $< && touch $@
