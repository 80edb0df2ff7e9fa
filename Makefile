# Each target creates the environment and builds the kernels first, if that is needed.

PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
KERNELS := $(wildcard $(addprefix fastsearch/kernels/compiled/*., pyx pxd pxi h))
BENCH := $(BIN)/pytest benchmarks --benchmark-only --benchmark-columns=min,median,rounds \
	--benchmark-max-time=0.3 --benchmark-min-rounds=3
DROP_IN ?= $(addprefix sklearn.svm.tests.test_, bounds sparse svm) sklearn.linear_model._glm \
	$(addprefix sklearn.linear_model.tests.test_, base common coordinate_descent huber logistic \
	perceptron quantile ransac ridge sgd sparse_coordinate_descent)
SLOWDOWN ?= 30%

.PHONY: build demo test drop-in scipy-tests lint docs levels wheel sanitize clang aarch64 oldest newest old-manual git-install bench bench-save bench-compare race race-optimize

build: $(READY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(READY): pyproject.toml setup.py $(KERNELS) | $(BIN)/python
	$(if $(filter pyproject.toml,$?),$(BIN)/pip install --quiet --editable ".[dev]", \
		$(BIN)/python setup.py --quiet build_ext --inplace)
	touch $@

demo: $(READY)
	$(BIN)/python -m benchmarks.demo

test: $(READY)
	$(BIN)/pytest --numprocesses 2 $(TESTS)

# scikit-learn's own installed tests, with our classes in place of its own.
drop-in: $(READY)
	$(BIN)/python -m pytest --numprocesses 2 --config-file /dev/null -p no:cacheprovider \
		-p tests.drop_in.swap --pyargs $(DROP_IN)

# SciPy's own installed tests, with our minimize in place of its own.
scipy-tests: $(READY)
	$(BIN)/python -m pytest --config-file /dev/null -p no:cacheprovider -p tests.drop_in.scipy_swap \
		--pyargs $(addprefix scipy.optimize.tests.test_, optimize slsqp tnc trustregion \
		minimize_constrained constraint_conversion lbfgsb_hessinv lbfgsb_setulb)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The compiled tests again, at each lower instruction level that this CPU can run.
levels: $(READY)
	for level in $$($(BIN)/python -c "from fastsearch.kernels import *; print(*cpu_levels()[:-1])"); \
	do FASTSEARCH_CPU=$$level $(BIN)/pytest --numprocesses 2 -k compiled || exit 1; done

docs: $(READY)
	$(BIN)/pdoc --template-directory docs/reference --output-directory build/reference \
		--docformat markdown --no-show-source fastsearch fastsearch.plot

wheel: $(READY)
	.ci/wheel

sanitize clang aarch64 oldest old-manual: $(READY)
	.ci/$@ $(TESTS)

newest:
	PYTHON=$(PYTHON) .ci/newest $(TESTS)

git-install:
	PYTHON=$(PYTHON) .ci/use "git+file://$(CURDIR)"

bench: $(READY)
	$(BENCH)

bench-save: $(READY)
	$(BENCH) --benchmark-save=baseline

bench-compare: $(READY)
	$(BENCH) --benchmark-compare --benchmark-compare-fail=min:$(SLOWDOWN)

race: $(READY) peers
	$(BIN)/python -m benchmarks.race $(RACES)
	$(if $(RACES),,$(BIN)/python -m benchmarks.sweep)

race-optimize: $(READY)
	$(BIN)/pip install --quiet piqp osqp
	$(BIN)/python -m benchmarks.optimize $(RACES)

include benchmarks/peers.mk
