"""The exit codes, and the reporting of errors without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

import typer

from slaplan.core.errors import ExecutionError, InputError

EXIT_NO_PLAN = 1
EXIT_BAD_INPUT = 2
EXIT_INTERRUPTED = 130


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Print the errors of bad input, of a failed worker or of a user's method, and exit with `EXIT_BAD_INPUT`."""
    try:
        yield
    except (InputError, ExecutionError, OSError) as error:
        from slaplan.cli.terminal import print_message

        for message in error.faults if isinstance(error, InputError) else [str(error)]:
            print_message("error", message)
        raise typer.Exit(EXIT_BAD_INPUT) from None
    except MemoryError:
        typer.echo("error: The memory ran out. Split the scenario, or use a larger machine.", err=True)
        raise typer.Exit(EXIT_BAD_INPUT) from None
    except typer.Exit:
        raise
    except Exception as error:
        from slaplan.cli.terminal import print_message
        from slaplan.methods.user_code import describe_exception, is_from_method_file

        if not is_from_method_file(error):
            raise
        print_message("error", f"Your method failed. {describe_exception(error)}")
        raise typer.Exit(EXIT_BAD_INPUT) from None
