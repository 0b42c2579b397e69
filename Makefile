# Each target creates the environment that it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
DEPLOYED := build/deployed/$(notdir $(BIN))/python
# Python compiles the few modules that get imported, once. pip would take a minute over them all.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: test test-isas test-platforms test-arm test-windows gpu-simulators emulators test-huge test-install test-lowest lint run digits stack composite percentiles sentences chat deployed bench sweep chart bench-operators same-kernels fuzz fuzz-python fuzz-writes fuzz-loader imports architectures accuracy conformance order stand-ins xarray originals avx512 arm-loops gpu-check stubs coefficients format

test: lint
	$(BIN)/python -m pytest -q -n auto

test-isas: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --every-isa -k "generic or baseline or avx2"

PORTABLE_TESTS := -m pytest -q -p no:cacheprovider $(or $(TESTS),@scripts/platforms/tests.txt)
test-platforms: test-arm test-windows

# A CPU with every optional feature that kernels use, and one with none. QEMU's SVE is slow.
# QEMU 7.2 aborts if a process forks beside another thread, and its child then starts one.
test-arm: emulators
	QEMU_CPU=max,sve=off,pauth=off scripts/platforms/arm-python $(PORTABLE_TESTS) -k "not fork_while"
	QEMU_CPU=cortex-a72 scripts/platforms/arm-python $(PORTABLE_TESTS) -k "feature or half or bfloat or quantised"

test-windows: emulators
	scripts/platforms/windows-python $(PORTABLE_TESTS)

emulators:
	scripts/install_packages.sh qemu-user wine wine64

gpu-simulators:
	scripts/install_packages.sh pocl-opencl-icd oclgrind g++

test-huge: $(VENV)/.test
	LANEWISE_TEST_HUGE=1 $(BIN)/python -m pytest -q tests/runtime/test_memory.py
	LANEWISE_TEST_HUGE=1 $(BIN)/python -m pytest -q tests/gpu/test_order.py -k past_two

test-install: $(VENV)/.test
	$(BIN)/python scripts/check_install.py

test-lowest:
	$(PYTHON) scripts/check_lowest.py $(TESTS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

run: $(VENV)/.examples
	$(BIN)/python examples/photograph.py

stack: $(VENV)/.examples
	$(BIN)/python examples/stack.py

digits: $(VENV)/.test
	$(BIN)/python examples/digits.py

# These two save a model, and run it in a second environment that has no PyTorch.
sentences: build/minilm/model.lw deployed
	$(DEPLOYED) examples/sentences.py build/minilm

chat: build/chat/model.lw deployed
	$(DEPLOYED) examples/chat.py build/chat

deployed:
	$(PYTHON) -m venv build/deployed
	$(DEPLOYED) -m pip install --quiet . "tokenizers>=0.21,<1"

build/%/model.lw: examples/export_%.py | $(VENV)/.test
	$(BIN)/python $< $(@D)

composite: $(VENV)/.cluster
	$(BIN)/python examples/composite.py

percentiles: $(VENV)/.cluster
	$(BIN)/python -m examples.percentiles

bench: $(VENV)/.bench
	$(BIN)/python -m benchmarks $(SUITES)

sweep: $(VENV)/.bench
	$(BIN)/python -m benchmarks.sweep

chart: $(VENV)/.bench
	$(BIN)/python -m benchmarks.chart

bench-operators: $(VENV)/.test
	$(BIN)/python -m benchmarks.operators $(if $(AGAINST),--against $(AGAINST))

same-kernels: $(VENV)/.test
	$(BIN)/python -m checks.same_kernels $(if $(AGAINST),--against $(AGAINST))

conformance: $(VENV)/.test
	$(BIN)/python -m checks.conformance --docs $(if $(SAMPLES),--samples $(SAMPLES))

fuzz: $(VENV)/.test
	$(BIN)/python -m checks.random_programs $(PROGRAMS)

fuzz-python: $(VENV)/.test
	$(BIN)/python -m checks.python_programs $(PROGRAMS)

fuzz-writes: $(VENV)/.test
	$(BIN)/python -m checks.random_writes $(PROGRAMS)

fuzz-loader: $(VENV)/.test
	$(BIN)/python -m checks.mutated_programs $(FILES)

imports: $(VENV)/.test
	$(BIN)/python -m checks.imported_operators

# timm goes without torchvision, which would choose its own build of PyTorch.
architectures: $(VENV)/.test
	$(BIN)/python -m pip install --quiet --no-deps --target build/timm --upgrade timm
	PYTHONPATH=build/timm $(BIN)/python -m checks.architectures $(NAMES)

accuracy: $(VENV)/.test
	$(BIN)/python -m checks.accuracy $(FUNCTIONS)

order: $(VENV)/.test
	EVERY_CASE=1 $(BIN)/python -m pytest -q -n auto tests/kernels/order tests/gpu/test_order.py

stand-ins: $(VENV)/.test
	EVERY_CASE=1 $(BIN)/python -m pytest -q -n auto tests/numpy/stand_ins

avx512: $(VENV)/.test
	$(BIN)/python -m pytest -q -n auto --avx512 zen4 tests/compiler tests/kernels tests/ir

arm-loops: $(VENV)/.test
	$(BIN)/python -m checks.arm_loops

gpu-check: $(VENV)/.test
	$(BIN)/python scripts/gpu_check.py $(DEVICE)

xarray: $(VENV)/.test
	$(BIN)/python -m checks.xarray_cases 2000

originals: $(VENV)/.test
	$(BIN)/python -m checks.originals

stubs: $(VENV)/.test
	$(BIN)/python scripts/write_stubs.py

coefficients: $(VENV)/.test
	$(BIN)/python scripts/fit_polynomials.py

format: $(VENV)/.test
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.test $(VENV)/.examples $(VENV)/.cluster $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[$*]"
	touch $@
