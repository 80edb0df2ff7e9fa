# `make peers` installs the race's peers: one environment for each file in benchmarks/peers.
# An environment that cannot be built does not stop the race, which reports its peers as missing.

PYTHON ?= python3
PEERS := $(patsubst benchmarks/peers/%.txt,.venv-peers-%/installed,$(wildcard benchmarks/peers/*.txt))

.PHONY: peers
peers: $(PEERS)

.venv-peers-%/installed: benchmarks/peers/%.txt
	$(PYTHON) -m venv $(@D)
	-$(@D)/bin/pip install --quiet --requirement $< && touch $@
