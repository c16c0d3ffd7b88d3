"""The docs' tables of results. Each fills the space between <!-- name --> and <!-- end -->."""

import re
from pathlib import Path

import options
import pandas as pd
import paper_tables
import speed_tables
import trust_tables

from fedcore.metrics import paired_comparison
from fedcore.report import describe_difference, mean_and_spread
from fedcore.results import Results
from frl_sage.figures import STRATEGY_ORDER

ROOT = Path(__file__).resolve().parents[1]
STORED = ROOT / "experiments" / "results"


def summary(study):
    return Results(STORED / study).summary


def difference(runs, factor, first, second, measure="mean_return", spec=".0f"):
    by_seed = runs.pivot(index="seed", columns=factor, values=measure)
    paired = paired_comparison(by_seed[first] - by_seed[second])
    return f"{describe_difference(paired, spec)}, P {paired.improvement:.2f}"


def rows_by(runs, keys, row):
    groups = runs.groupby(keys, sort=False)
    return pd.DataFrame([dict(zip(keys, key, strict=True)) | row(group) for key, group in groups])


def protection(study, keys, baseline="none"):
    def row(runs):
        returns = runs.groupby("strategy")["mean_return"]
        return {
            **{
                name: mean_and_spread(returns.get_group(name), ".0f")
                for name in (baseline, "stackelberg")
            },
            "difference": difference(runs, "strategy", "stackelberg", baseline),
        }

    return rows_by(summary(study), keys, row)


def scenarios():
    runs = summary("frl-scenarios")
    return rows_by(
        runs,
        ["sync", "scenario"],
        lambda group: {
            "stackelberg": mean_and_spread(
                group.query("strategy == 'stackelberg'")["mean_return"], ".0f"
            ),
            **{
                f"less {other}": difference(group, "strategy", "stackelberg", other)
                for other in ("none", "random", "greedy", "clean")
            },
        },
    ).sort_values(["sync", "scenario"], ascending=False)


def utilities():
    runs = summary("frl-scenarios").query("sync == 'weights' and strategy != 'clean'")
    cells = runs.groupby(["strategy", "scenario"])["defender_utility"].agg(mean_and_spread, ".1f")
    return cells.unstack().reindex(STRATEGY_ORDER).dropna().reset_index()


def aggregators():
    runs = summary("frl-aggregators").groupby(["aggregator", "attack", "strategy"])["mean_return"]
    means = runs.agg(mean_and_spread, ".0f").unstack()
    return (means["none"] + " / " + means["stackelberg"]).unstack().reset_index()


def rule_against_protection():
    runs = summary("frl-aggregators")
    alone = runs.query("strategy == 'none' or aggregator == 'fedavg'").copy()
    alone["defense"] = alone["aggregator"].where(alone["strategy"] == "none", "protection")
    return rows_by(
        alone,
        ["attack"],
        lambda group: {
            f"{rule} alone": difference(group, "defense", rule, "protection")
            for rule in ("median", "multi-krum", "fedpg-br")
        },
    )


def learning():
    def row(runs):
        final = runs["final_return"]
        return {
            "seeds": len(runs),
            "final return": mean_and_spread(final, ".0f"),
            "worst": f"{final.min():.0f}",
        }

    cartpole = summary("frl-learners").assign(env="CartPole-v1")
    others = summary("frl-envs").assign(learner="ppo", sync="weights")
    return rows_by(pd.concat([cartpole, others]), ["env", "learner", "sync"], row)


def precision():
    rows = []
    measures = {
        "frl-precision": ("mean_return", "final_return"),
        "trust-precision": ("accuracy", "asr"),
    }
    for (study, names), spec in zip(measures.items(), (".0f", ".1%"), strict=True):
        runs = summary(study)
        for name in names:
            by_seed = runs.pivot(index="seed", columns="precision", values=name)
            by_seed["paired difference"] = by_seed["bfloat16"] - by_seed["float32"]
            cells = {column: mean_and_spread(values, spec) for column, values in by_seed.items()}
            rows.append({"study": f"`{study}`", "measure": name, "seeds": len(by_seed), **cells})
    return pd.DataFrame(rows)


def online_controllers():
    runs = summary("trust-controllers")

    def row(own):
        name = own["controller"].iloc[0]
        gaps = {
            f"{measure} less dqn": difference(runs, "controller", name, "dqn", measure, ".1%")
            for measure in ("accuracy", "asr_all")
            if name != "dqn"
        }
        formats = {"convergence_round": ".0f", "reward": ".2f", "ece": ".2f"}
        return trust_tables.cells(own, formats) | gaps

    return rows_by(runs, ["controller"], row).fillna("")


TABLES = {
    **options.TABLES,
    **paper_tables.TABLES,
    **speed_tables.TABLES,
    **trust_tables.TABLES,
    "scenarios": scenarios,
    "utilities": utilities,
    "budget": lambda: protection("frl-budget", ["attack", "defense_budget"], "random"),
    "aggregators": aggregators,
    "rule-against-protection": rule_against_protection,
    "clients": lambda: protection("frl-clients", ["clients"]),
    "weight-noise": lambda: protection("frl-weight-noise", ["weight_noise"]),
    "protection-failure": lambda: protection("frl-protection-failure", ["protection_failure"]),
    "learning": learning,
    "precision": precision,
    "online-controllers": online_controllers,
}


def markdown(table):
    header = [str(name).replace("_", " ") for name in table.columns]
    rows = [header, ["---"] * len(header), *table.astype(str).to_numpy()]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def fill_docs():
    def fill(found):
        if found[1] not in TABLES:
            return found[0]
        return f"<!-- {found[1]} -->\n{markdown(TABLES[found[1]]())}<!-- end -->"

    for page in (ROOT / "README.md", *ROOT.glob("docs/*.md")):
        text = re.sub(r"(?s)<!-- ([\w-]+) -->\n.*?<!-- end -->", fill, page.read_text())
        page.write_text(text)


if __name__ == "__main__":
    fill_docs()
