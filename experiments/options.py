"""The tables of docs/options.md, read from the command lines themselves."""

import pandas as pd
from typer.main import get_command

from frl_sage.cli import app as frl_sage
from trust_dqn.cli import app as trust_dqn


def options(app, command):
    rows = []
    for option in get_command(app).commands[command].params:
        if option.param_type_name == "option":
            meaning, _, shown = (option.help or "").partition(" [default: ")
            own = "" if option.default is None or option.is_flag else option.default
            default = shown.removesuffix("]").replace(",", ", ") or own
            # GitHub would take <class> for a tag, and | for the end of a cell.
            meaning = meaning.replace("<", "&lt;").replace("|", r"\|")
            rows.append({"option": f"`{option.opts[0]}`", "default": default, "meaning": meaning})
    return pd.DataFrame(rows)


TABLES = {
    "options-frl-sage": lambda: options(frl_sage, "sweep"),
    "options-plan": lambda: options(frl_sage, "plan"),
    "options-trust-dqn": lambda: options(trust_dqn, "compare"),
    "options-train": lambda: options(trust_dqn, "train"),
}
