VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin
INSTALLED := .venv/installed
SERVER := templates/label_studio_server
LOCK = $(BIN)/uv pip compile --quiet --upgrade --universal --python-version $(VERSION) \
	--no-annotate --custom-compile-command "make lock"

# uv compiles no bytecode, so without this each of the tests' processes would compile PyTorch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-gpu lint docs benchmark faults starter-weights lock

demo: $(INSTALLED)
	$(BIN)/heal-label demo

# Two at a time, as many tests wait for a server. Their idle threads must not spin.
test: $(INSTALLED)
	$(BIN)/python -m heal_label.integrations.label_studio.installation
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadgroup

# The unit tests that need no server and little time.
test-fast: $(INSTALLED)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 tests/unit -m "not slow"

# On a GPU if there is one, and else in Triton's interpreter.
test-gpu: $(INSTALLED)
	TEST_GPU=1 $(BIN)/pytest tests/unit/detection --ignore tests/unit/detection/test_detector.py

# The checkers cannot follow setup.cfg's package map, so they read a copy laid out as the wheel is.
lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	rm -rf build/typed && mkdir -p build/typed
	cp -R heal_label build/typed && cp -R integrations templates build/typed/heal_label
	cd build/typed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p heal_label
	cd build/typed && ../../$(BIN)/lint-imports ../../pyproject.toml --no-cache --no-logo

docs: $(INSTALLED)
	$(BIN)/python docs/reference/generate.py

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed
	$(BIN)/python -m benchmarks.scoring
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.half_precision
	$(BIN)/python -m benchmarks.files
	$(BIN)/python -m benchmarks.tasks
	$(BIN)/python -m benchmarks.serve
	$(BIN)/python -m benchmarks.evaluation
	$(BIN)/python -m benchmarks.sensors
	$(BIN)/python -m benchmarks.choosing
	xvfb-run -s "-screen 0 1600x950x24" $(BIN)/python -m benchmarks.viewer
	$(BIN)/python -m benchmarks.audit

faults: $(INSTALLED)
	$(BIN)/python -m tests.support.fault_run 200

starter-weights: $(INSTALLED)
	$(BIN)/python -m heal_label.cli.starter templates/presets/kitti-small.safetensors

# Moves both environments to the latest releases.
lock: $(BIN)/uv
	$(LOCK) setup.cfg --all-extras --output-file requirements.txt
	$(LOCK) $(SERVER)/requirements.in --overrides $(SERVER)/overrides.in \
		--output-file $(SERVER)/requirements.txt

$(INSTALLED): $(BIN)/uv setup.cfg requirements.txt
	$(BIN)/uv pip install --python .venv --exact --requirements requirements.txt --editable .
	touch $@

$(BIN)/uv: .python-version
	@$(PYTHON) -c '' || { \
		echo "This needs Python $(VERSION), as Open3D and Ray have no build for later versions."; \
		echo "Get it from python.org or with 'uv python install $(VERSION)', or set PYTHON to its path."; \
		exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --constraint requirements.txt uv
