"""The `loadsmith` command."""

import gc
import sys
from typing import Annotated

import typer

from loadsmith import __version__
from loadsmith.cli import airflow, demo, deploying, jenkins, loading, modelling, releasing
from loadsmith.cli.output import say
from loadsmith.errors import LoadsmithError, UsageError


def _group(help_: str) -> typer.Typer:
    return typer.Typer(
        help=help_,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )


app = _group("Generates a data warehouse's load SQL and Airflow DAGs from a metadata DB.")
for command in (
    demo.demo,
    modelling.init,
    modelling.validate,
    modelling.generate,
    loading.sql,
    loading.run,
    loading.backfill,
):
    app.command()(command)
app.command("status")(loading.show_status)
for changing in (loading.alerts, deploying.plan, deploying.apply, deploying.promote, deploying.rollback):
    app.command()(changing)
app.add_typer(release := _group("Version what was generated."), name="release")
for versioning in (releasing.build, releasing.diff, releasing.test, releasing.export, releasing.notify):
    release.command()(versioning)
release.command("list")(releasing.show_list)
app.add_typer(metadata := _group("Carry the model between its files and the metadata DB."), name="metadata")
for exchange in (modelling.push, modelling.pull, modelling.diff, releasing.changed):
    metadata.command()(exchange)
app.add_typer(local := _group("A local Airflow."), name="airflow")
local.command()(airflow.up)
app.add_typer(server := _group("The Jenkins jobs that build and promote releases."), name="jenkins")
for driving in (jenkins.sync, jenkins.build, jenkins.lint):
    server.command()(driving)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        say(f"loadsmith {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
    debug: Annotated[bool, typer.Option("--debug", help="Show an error's traceback. May stand anywhere.")] = False,
) -> None: ...


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    # A large model is millions of objects that live to the end. Collecting often took a quarter of the time.
    gc.set_threshold(200_000, 20, 20)
    try:
        app([argument for argument in arguments if argument != "--debug"], prog_name="loadsmith")
    except Exception as error:
        if "--debug" in arguments:
            raise
        if isinstance(error, OSError) and error.filename:
            error = UsageError(f"{error.filename} can't be used: {error.strerror}.")
        elif not isinstance(error, LoadsmithError):
            error = LoadsmithError(f"Unexpected {type(error).__name__}: {error}. Add --debug to see where.")
        say(str(error), colour="red", err=True)
        sys.exit(error.exit_status)
