PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint bench gpu

install: .venv/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/python train.py data=digits

# `make test SLOW=1` adds the slow tests.
test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --dist loadfile $(if $(SLOW),,-m 'not slow')

# mypy can't follow an editable install, so it finds the package through a link.
lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	mkdir -p .typecheck && ln -sfn .. .typecheck/whitelight
	$(BIN)/mypy -m whitelight.train -p whitelight.app -p whitelight.datamodules -p whitelight.models

# The two OpenBLAS variables would pin the peers to slower kernels. Huge pages are train.py's default.
BENCH := env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benchmarks

bench: install
	$(BENCH) $(SUITES)
	$(if $(SUITES),,THP_MEM_ALLOC_ENABLE=1 $(BENCH) epochs)

gpu: install
	$(BIN)/pytest -k cuda
	$(BENCH) --device cuda batches batch_sizes recipes fits fit_sizes inverses kernels large_kernels epochs formats record
