"""The export methods of an estimator whose prediction is survival at some times."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from dmmi.data.names import distinct
from dmmi.export._curves import Curves
from dmmi.export._mixin import ExportMixin

if TYPE_CHECKING:
    import onnx


class CurvesMixin(ExportMixin):
    if TYPE_CHECKING:

        def _curves(self, times: Any) -> Curves: ...

    def to_tables(self, reference: Any = None, *, times: Any = None) -> dict[str, pd.DataFrame]:
        """The log hazard as DataFrames, in which time is a feature like the others.

        Parameters
        ----------
        reference : dict or "heaviest", optional
            As for `AdditiveRegressor.to_tables`.
        times : list of times, optional
            Adds what turns the hazard into survival at these. "exposure" has a row for each time at which
            the hazard is read, and a column for each of `times`. Its sum times the hazard is the cumulative
            hazard H. Survival is the sum of `weight × exp(−factor × H)` over the rows of "frailty", which
            has only one unless there are `groups`.
        """
        tables = super().to_tables(reference)
        if times is None:
            return tables
        curves = self._curves(times)
        time = curves.schema.target
        middles = pd.Index(time.decode(self._fitted.model.follow_up.middles), name=time.label)
        exposure = pd.DataFrame(curves.exposures.T, middles, pd.Index(time.decode(curves.times)))
        frailty = pd.DataFrame({"factor": curves.factors, "weight": curves.weights})
        return tables | dict(zip(distinct(["exposure", "frailty"], tables), (exposure, frailty), strict=True))

    def to_sql(  # type: ignore[override]
        self,
        table: str | tuple[str, ...],
        dialect: str = "duckdb",
        *,
        times: Any,
        name: Any = None,
        duration_unit: str | None = None,
    ) -> str:
        """One SELECT of a table's columns and a `survival_<time>` for each of `times`.

        Parameters
        ----------
        table, dialect, duration_unit
            As for `AdditiveRegressor.to_sql`.
        times : list of times
            As for `predict_survival`.
        name : str or list of str, optional
            What stands in place of "survival", or a whole name for each time.
        """
        from dmmi.export._sql.curves import write_curves

        return write_curves(self._curves(times).shortened(), table, dialect, name, duration_unit)

    def to_onnx(self, times: Any) -> "onnx.ModelProto":  # type: ignore[override]
        """The model as a graph of standard ONNX operators, in double precision. It needs `dmmi[onnx]`.

        Each feature is an input with one value a row. The output `survival` has a column for each of `times`.
        """
        curves = self._curves(times).shortened()
        try:
            from dmmi.export._onnx.curves import write_curves
        except ImportError as error:
            raise ImportError('to_onnx needs the onnx package: pip install "dmmi[onnx]"') from error
        return write_curves(curves)
