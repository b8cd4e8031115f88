PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-fast lint test-install test-oldest test-slurm bench docs site paper lock

run: .venv/.run
	$(BIN)/snakemake --cores 4

test: .venv/.dev
	$(BIN)/pytest -n auto

test-fast: .venv/.dev
	$(BIN)/pytest -n auto -m "not install and not slow"

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile kdelib scripts

test-install: .venv/.dev
	$(BIN)/pytest -n auto -m install

# Old libraries warn of what newer ones have deprecated, so here warnings do not fail a test.
# The schema's text is that of the pinned pydantic.
test-oldest: .venv/.dev
	$(PYTHON) -m venv --clear .venv-oldest
	$(BIN)/uv pip install --quiet --python .venv-oldest --resolution lowest-direct -r pyproject.toml --extra formats
	$(BIN)/uv pip freeze --quiet --python .venv-oldest > .venv-oldest/lowest.txt
	$(BIN)/uv pip install --quiet --python .venv-oldest -c .venv-oldest/lowest.txt --group dev -e .
	.venv-oldest/bin/pytest -n auto -W default -k "not schema_and_reference"

# Its own environment, since an installed executor plugin slows every start of Snakemake.
test-slurm: .venv-slurm/.ready
	scripts/slurm/sandbox.sh .venv-slurm/bin/python -m scripts.slurm.prove

.venv-slurm/.ready: requirements/slurm.txt pyproject.toml
	$(PYTHON) -m venv .venv-slurm
	.venv-slurm/bin/python -m pip install --quiet -r requirements/slurm.txt -e .
	touch $@

bench: .venv/.dev .venv-peers/.ready
	$(BIN)/python -m scripts.bench
	$(BIN)/python -m scripts.bench.accuracy
	$(BIN)/python -m scripts.bench.faithfulness
	$(BIN)/python -m scripts.bench.stability

# DABEST needs older versions of NumPy, pandas and matplotlib than the pinned ones.
.venv-peers/.ready:
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet dabest==2025.10.20 tableone==0.9.6
	touch $@

docs: .venv/.dev
	$(BIN)/python -m scripts.reference
	$(BIN)/python -m scripts.gallery
	$(MAKE) site

# A warning, such as of a broken link, fails it. It writes docs/site/index.html.
site: .venv/.dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning docs docs/site

# Needs pandoc and pdflatex. It writes docs/paper/build/paper.pdf.
paper: .venv/.run
	$(MAKE) -C docs/paper SNAKEMAKE="$(abspath $(BIN))/snakemake --snakefile ../../Snakefile"

COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
lock: .venv/.dev
	$(COMPILE) pyproject.toml -o requirements/run.txt
	$(COMPILE) pyproject.toml --extra formats --group dev -c requirements/run.txt -o requirements/dev.txt
	$(COMPILE) pyproject.toml --extra slurm -c requirements/run.txt -o requirements/slurm.txt

.venv/.run: requirements/run.txt pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -r requirements/run.txt -e .
	touch $@

.venv/.dev: requirements/dev.txt .venv/.run
	$(BIN)/python -m pip install --quiet -r requirements/dev.txt
	touch $@
