"""The command line. Commands import the library when they run, so that ``--help`` is instant."""

import atexit
import gc
import os
import re
import sys
import warnings

import typer

from quantbag.cli import audit, data, demo, records, scheduled, screening, studies, terminal
from quantbag.errors import QuantbagError
from quantbag.interpreter import call_with_room

READ_OPTION_HINT = " Give a read option as --read KEY=VALUE, or under [read] in a study file."

app = typer.Typer(
    help="Do tree ensembles on these prices make money after costs, or is it luck?",
    epilog="Exit status: 0 done, 2 bad input, 75 try again later, 130 interrupted, 1 a bug.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    demo.demo,
    studies.init,
    records.seal,
    screening.screen,
    studies.run,
    studies.confirm,
    studies.stress,
    scheduled.update,
    scheduled.schedule,
    audit.verify,
    audit.recover,
    data.inspect,
    data.pull,
    records.runs,
):
    first_sentence = re.split(r"\.(?:\s|$)", str(command.__doc__))[0]
    app.command(short_help=f"{first_sentence}.")(command)


def main(arguments: list[str] | None = None) -> None:
    """Run a command, and turn a user's error into its message and exit status."""
    if arguments is None:
        # The process is ours. It is slow to search all that the imports made for garbage.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        # OpenBLAS's idle threads spin for 2**this cycles before they sleep, on every core.
        os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")
        # After Ctrl-C, joblib would advise the user on the fits that were left undone.
        warnings.filterwarnings("ignore", ".*adjusting the input task iterator")
    with terminal.streams() as log:
        try:
            call_with_room(app, arguments, prog_name="quantbag")
        except QuantbagError as error:
            hint = READ_OPTION_HINT if "read option" in str(error) else ""
            log.error("%s%s", error, hint)
            sys.exit(error.exit_status)
