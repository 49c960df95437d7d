"""The ``bayeslogic`` command. Nothing heavy is imported until the arguments have passed."""

import shlex
import sys
from collections.abc import Sequence

import click

from bayeslogic import interrupts
from bayeslogic.cli.fit_command import fit
from bayeslogic.cli.output import in_flags
from bayeslogic.cli.peaks_command import peaks
from bayeslogic.errors import BayesLogicError

_INTERRUPTED = 130


@click.group(commands=[fit, peaks], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="bayeslogic")
def _program() -> None:
    """Fit peaks in a spectrum, with whole posteriors and the odds that they are there."""


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and give its exit status: 1 for a refusal, 2 for bad usage, 130 for Ctrl-C."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    typed = shlex.join(["bayeslogic", *arguments])
    try:
        with interrupts.guarded():
            return _program.main(arguments, "bayeslogic", standalone_mode=False, obj=typed) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.ClickException as error:
        click.echo(f"Error: {error.format_message()} See --help.", err=True)
        return error.exit_code
    except BayesLogicError as error:
        click.echo(f"Error: {in_flags(str(error))}", err=True)
        return 1
    except OSError as error:
        click.echo(f"Error: {error}.", err=True)
        return 1
    except (click.Abort, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return _INTERRUPTED
