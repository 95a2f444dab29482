"""The estimators' methods for a reviewer."""

import os
from pathlib import Path

from dmmi.report._mixin import ReportMixin


class ReviewMixin(ReportMixin):
    def to_html(
        self, path: str | os.PathLike[str], *, coverage: float | None = 0.95, multipliers: bool = False
    ) -> None:
        """Write the model as one HTML file, for a reviewer who has no Python. It needs no network.

        The page has the data's size, the score, any edits, the summary, a figure of every term with its
        band, and the settings.

        Parameters
        ----------
        path : path
            A file that is there already is replaced.
        coverage, multipliers
            As for `plot`.
        """
        from dmmi.report._page import as_page

        view = self._view_with(coverage, multipliers)
        file = Path(path).expanduser()
        if file.is_dir() or not file.parent.is_dir():
            raise ValueError(f"path must be a file in a folder that exists; got {os.fspath(path)!r}.")
        page = as_page(view, type(self).__name__, self._fit_parameters, self._validation())
        file.write_text(page, encoding="utf-8", errors="replace")
