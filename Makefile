# `make`, `make demo` and `make test` install what they need. `make test-gpu` and `make bench` need only a built tree.
.PHONY: all demo test test-unit test-cli build-sanitizers test-sanitizers lint format test-clients test-gpu bench corpus fuzz setup-test clean
.NOTPARALLEL:

PYTHON ?= $(firstword $(wildcard .venv/bin/python3) python3)
CORES := $(shell nproc)
# The packages are installed without bytecode, so each process that a test starts would compile Ray or Numba again.
unexport PYTHONDONTWRITEBYTECODE

all:
	scripts/setup.sh build
	cmake --preset release $(CMAKE_FLAGS) --log-level=WARNING
	cmake --build --preset release

demo: all
	build/bin/demo examples/kernels --precompile
	build/bin/demo examples/kernels

test:
	scripts/test.sh

setup-test:
	scripts/setup.sh test

test-unit: setup-test all
	ctest --test-dir build -j $(CORES) --output-on-failure --no-tests=error

# One process more than the cores, since many tests wait for a time-out.
test-cli: setup-test all
	.venv/bin/python3 -m pytest -n $$(($(CORES) + 1)) --dist loadgroup -m 'not stand_in' tests
	.venv/bin/python3 -m pytest -m stand_in tests/frontends/python

build-sanitizers: setup-test all
	for preset in asan tsan; do \
	  cmake --preset $$preset --log-level=WARNING && cmake --build --preset $$preset --target preheat-tests || exit; \
	done

test-sanitizers: build-sanitizers
	for preset in asan tsan; do ctest --test-dir build/$$preset -j $(CORES) --output-on-failure --no-tests=error || exit; done

lint: setup-test all
	scripts/lint.sh

format: setup-test
	scripts/lint.sh --fix

test-gpu:
	PREHEAT_REQUIRE_GPU=1 build/bin/preheat-gpu-tests
	PREHEAT_REQUIRE_GPU=1 PYTHONPATH=$(CURDIR)/build/python $(PYTHON) -m pytest -m gpu tests

bench:
	PYTHONPATH=$(CURDIR)/build/python $(PYTHON) bench/run.py $(BENCH_FLAGS)

test-clients: setup-test all
	scripts/setup_clients.sh
	PREHEAT_TEST_CLIENTS=1 .venv/bin/python3 -m pytest tests/frontends/shim/test_generating_clients.py

corpus: all
	$(PYTHON) bench/corpus.py $(CORPUS_FLAGS)

fuzz:
	scripts/setup.sh fuzz
	scripts/fuzz.sh $(FUZZ_FLAGS)

clean:
	rm -rf build
