"""The folder that ``--out`` fills: a page that needs no other file, the figure and the result."""

import base64
import io
import os
import tempfile
from collections.abc import Mapping, Sequence
from html import escape
from importlib.metadata import version
from pathlib import Path

from bayeslogic.cli.one_file import Fit
from bayeslogic.errors import InputError
from bayeslogic.writing import write_whole

PAGE, FIGURE, PRINT_FIGURE, RESULT = FILES = "report.html", "fit.png", "fit.pdf", "fit.nc"

_STYLE = """
:root { color-scheme: light dark }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62em; margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.5em; overflow-wrap: anywhere }
h2 { font-size: 1.15em; margin-top: 1.8em; border-bottom: 1px solid #8886 }
section { overflow-x: auto }
img { max-width: 100%; max-height: 36em }
pre { white-space: pre-wrap; overflow-wrap: anywhere; background: #8882; padding: 0.7em }
"""


def check_folder(folder: Path, files: Sequence[str], overwrite: bool) -> None:
    """Refuse a folder in which the files cannot be written, or would replace others unasked."""
    try:
        nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise _unwritable(folder, error) from error
    for path in (folder / name for name in files):
        if path.is_dir():
            raise InputError(f"{path} is a folder, and is in the way. Choose another --out.")
        if os.path.lexists(path) and not overwrite:
            raise InputError(f"{path} exists already. Choose another --out, or add --overwrite.")


def write(fit: Fit, command: str, folder: Path, overwrite: bool) -> None:
    """Write the report, its figures and the result."""
    from bayeslogic.results.storage import encoded

    figures = _figures(fit)
    text = page(fit, command, figures[FIGURE]).encode("utf-8", "replace")
    fill(folder, {RESULT: encoded(fit.posterior), **figures, PAGE: text}, overwrite)


def fill(folder: Path, contents: Mapping[str, bytes], overwrite: bool) -> None:
    """Write all these files, or none."""
    check_folder(folder, list(contents), overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_whole({folder / name: content for name, content in contents.items()})
    except OSError as error:
        raise _unwritable(folder, error) from error


def page(fit: Fit, command: str, figure: bytes) -> str:
    """The report, with ``figure``, a PNG, inside it."""
    title = escape(f"Fit of {Path(fit.file).name}")
    fitted, *odds = (summary._repr_html_() for summary in fit.summaries())
    verdict = "<br>".join(map(escape, fit.summaries()[-1].verdict.split("\n")))
    sections = {
        "Parameters, priors and checks": fitted,
        "Odds of the peaks against none": "".join(odds),
        "Command": f"<pre>{escape(command)}</pre>"
        f"<p>bayeslogic {escape(version('bayeslogic'))}. "
        f"<code>--seed {fit.posterior.seed}</code> repeats these numbers.</p>",
    }
    body = "\n".join(f"<h2>{h}</h2><section>{s}</section>" for h, s in sections.items() if s)
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{_STYLE}</style>
</head>
<body>
<h1>{title}</h1>
<p><b>{verdict}</b></p>
<img alt="The data, the fit and its pulls"
     src="data:image/png;base64,{base64.b64encode(figure).decode()}">
{body}
</body>
</html>
"""


def _figures(fit: Fit) -> dict[str, bytes]:
    import matplotlib.pyplot as plt

    # The figure is only saved, so no window system is wanted.
    plt.switch_backend("agg")
    figure = fit.posterior.plot()
    files = {name: io.BytesIO() for name in (FIGURE, PRINT_FIGURE)}
    for name, file in files.items():
        figure.savefig(file, format=Path(name).suffix[1:], dpi=200)
    plt.close(figure)
    return {name: file.getvalue() for name, file in files.items()}


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write in {folder}: {error.strerror or error}. Choose another --out.")
