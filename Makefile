PYTHON ?= python3
VENV ?= .venv
# The tested release. For another: make demo TORCH=2.11.0
TORCH ?= 2.13.0

.PHONY: demo test lint install

demo: install
	$(VENV)/bin/s2superf demo

test: install
	$(VENV)/bin/pytest --numprocesses=2 --dist=loadfile

lint: install
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

install: $(VENV)/.installed

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	sh docker/install-torch.sh $(VENV)/bin/python $(TORCH)
	$(VENV)/bin/pip install --quiet --editable '.[dev]'
	touch $@
