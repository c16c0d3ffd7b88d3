"""Options and errors that both command lines share. Importing this module stays quick."""

import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from fedcore.config import RunConfig, option_name, read_settings
from fedcore.errors import InputError, RunError

Settings = dict[str, Any]


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", lambda found: ascii(found[0])[1:-1], text)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Exit with a message and no traceback: 2 for bad input, 1 for a failed run or write."""
    try:
        yield
    except (InputError, RunError, OSError) as error:
        typer.echo(printable(f"Error: {error}"), err=True)
        raise typer.Exit(2 if isinstance(error, InputError) else 1) from None


def new_app(description: str) -> typer.Typer:
    return typer.Typer(
        help=description,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def training_command(
    config_type: type[RunConfig],
    start: Callable[..., None],
    *,
    out: str,
    axes: Mapping[str, str] | None = None,
    complete: Callable[[Settings], Settings] = dict,
) -> Callable[..., None]:
    """A command with one option for each field of `config_type`, that calls `start`.

    `axes` are the command's own defaults, as comma lists; without them it makes a single run.
    `complete` adds defaults that depend on what the user gave.
    """

    def command(config: Path | None, **options: Any) -> None:
        with reporting_errors():
            given = read_settings(config) if config else {}
            typed = {name: value for name, value in options.items() if value is not None}
            cases, given = given.pop("case", [{}]), given | typed
            folder = Path(str(given.pop("out", out))).expanduser()
            jobs, scheduler = given.pop("jobs", None), given.pop("scheduler", None)
            configs = []
            for case in cases:
                own = {name: value for name, value in case.items() if name not in typed}
                configs += config_type.grid(**{**(axes or {}), **complete(given | own)})
            if not axes and len(configs) > 1:
                raise InputError("`run` takes one value for each setting. Use `sweep` for lists.")
            start(configs, folder, jobs=jobs, scheduler=scheduler)

    parameters = [
        _option("config", Path, "--config", "FILE", "A TOML file of settings. Options beat it."),
        _option("out", Path, "--out", "DIR", "Folder for the results.", out),
        _option("jobs", int, "--jobs", "N", "CPU cores to use.", "all"),
    ]
    if axes:
        text = "Run on the Dask cluster at this address."
        parameters.append(_option("scheduler", str, "--scheduler", "ADDRESS", text))
    for name, field in config_type.model_fields.items():
        flag, text = option_name(name), field.description or ""
        if name == "seed" and axes:
            flag, text = "--seeds", "A list such as 1,2,3 or 0-29."
        default = (axes or {}).get(name, field.default)
        parameters.append(_option(name, str, flag, "VALUE", text, default))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def _option(
    name: str, kind: type, flag: str, metavar: str, text: str, default: object = None
) -> inspect.Parameter:
    # The real default is None, so that a value from the file can be told from one typed.
    text += "" if default is None else f" [default: {default}]"
    option = typer.Option(flag, metavar=metavar, help=text, show_default=False)
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
