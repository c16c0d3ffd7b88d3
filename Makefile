.PHONY: test check test-install figures reproduce bench

test:
	uv run pytest --numprocesses 2 --dist worksteal

check:
	uv run ruff check
	uv run ruff format --check
	uv run mypy
	uv run lint-imports

test-install:
	bash tests/install.sh

figures:
	uv run python experiments/figures.py
	uv run python experiments/benchmarks/planner_figures.py

reproduce:
	uv run python experiments/reproduce.py $(or $(OUT),results) $(STUDIES)

bench:
	uv run python experiments/benchmarks/speed.py
	uv run python experiments/tables.py
