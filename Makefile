# Every target builds the environment that it needs, in .venv. To choose a Python: make PYTHON=...
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable
CANDIDATES := $(or $(PYTHON),python3.12 python3.13 python3.14 python3 python \
	$(wildcard $(HOME)/.pyenv/versions/3.*/bin/python))
PACKAGES := evaluation models estimators inference blocks datasets
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST = pytest --numprocesses 2 --dist loadgroup $(ARGS)

.PHONY: demo test test-slow test-lowest lint types docs notebooks lab bench bench-peers bench-calls bench-large results calibrate clean

demo: .venv/has-data
	$(BIN)/bayes-transfer demo

test: .venv/has-test
	$(ONE_THREAD) $(BIN)/$(PYTEST)

test-slow:
	$(MAKE) test ARGS="-m slow $(ARGS)"

# The tests again, in an environment of their own, with each library at the oldest version allowed.
test-lowest: | $(BIN)/pip
	$(BIN)/python -m venv --clear build/lowest
	grep -oE '[A-Za-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+' pyproject.toml \
		| sed -E 's/(\[.*\])?>=/==/' > build/lowest/constraints.txt
	build/lowest/bin/pip install --quiet --constraint build/lowest/constraints.txt --editable ".[test]"
	$(ONE_THREAD) build/lowest/bin/$(PYTEST)

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .

# mypy does not follow the folder mapping in pyproject.toml, so it gets links shaped like the package.
types: .venv/has-test
	@rm -rf .typecheck && mkdir -p .typecheck/bayes_transfer
	@cd .typecheck/bayes_transfer && ln -s ../../api/*.py $(addprefix ../../,$(PACKAGES)) .
	MYPYPATH=.typecheck $(BIN)/mypy --package bayes_transfer

docs: .venv/has-docs
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . build/manual
	@echo "Open build/manual/docs/index.html"

notebooks: .venv/has-notebooks .venv/has-embeddings
	$(BIN)/python notebooks/run.py $(ARGS)

lab: .venv/has-notebooks
	$(BIN)/jupyter lab notebooks

bench: bench-peers bench-calls bench-large

bench-peers: .venv/has-bench
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-calls: .venv/has-bench
	$(BIN)/python -m benchmarks.calls $(ARGS)

bench-large: .venv/has-bench
	$(BIN)/python -m benchmarks.large $(ARGS)

results: .venv/has-bench
	$(BIN)/python -m benchmarks.results $(ARGS)

calibrate: .venv/has-data
	$(BIN)/python -m benchmarks.calibration $(ARGS)

clean:
	rm -rf .venv .typecheck build demo-output docs/reference *.egg-info

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing bayes-transfer[$*] into .venv"
	@$(INSTALL) ".[$*]"
	@touch $@

$(BIN)/pip:
	@for python in $(CANDIDATES); do \
		if $$python -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null; then \
			$$python -m venv --clear .venv && exit 0; \
		fi; \
	done; \
	echo "bayes-transfer needs Python 3.12 or newer, with its venv module. Install it (python.org," \
		"or 'apt install python3.12-venv'), or name it: make PYTHON=/path/to/python" >&2; \
	exit 1
