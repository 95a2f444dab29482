"""Progress bars that appear only when a fit turns out to be long."""

import sys
from typing import Literal

from tqdm import tqdm

Verbose = bool | Literal["auto"]

_QUIET_SECONDS = 2.0


class _Bar(tqdm):
    monitor_interval = 0  # tqdm's monitor thread would outlive the fit


def progress_bar(label: str | None, total: int | None, verbose: Verbose) -> tqdm:
    """`"auto"` shows the bar after two seconds, in a terminal or a notebook; `True` shows it at once."""
    if verbose == "auto":
        shown = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        delay = _QUIET_SECONDS
    else:
        shown = bool(verbose)
        delay = 0.0
    return _Bar(desc=label, total=total, disable=label is None or not shown, delay=delay, leave=False)
