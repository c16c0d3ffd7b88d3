.PHONY: test check figures bench

test:
	uv run pytest

check:
	uv run ruff check
	uv run ruff format --check
	uv run mypy
	uv run lint-imports

figures:
	uv run python experiments/figures.py
	uv run python experiments/benchmarks/planner_figures.py

bench:
	uv run python experiments/benchmarks/speed.py
	uv run python experiments/tables.py
