# Each target installs what it needs into .venv first.
BIN = .venv/bin

.PHONY: demo test docs

$(BIN)/python:
	python3 -m venv .venv

demo: $(BIN)/python
	$(BIN)/pip install --quiet -e .
	$(BIN)/roadgraph demo

test: $(BIN)/python
	$(BIN)/pip install --quiet -e ".[nn,cluster,test,docs]"
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mkdocs build --strict
	$(BIN)/pytest -q

docs: $(BIN)/python
	$(BIN)/pip install --quiet -e ".[docs]"
	$(BIN)/mkdocs serve
