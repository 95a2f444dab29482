"""The likelihood of censored times."""

from dmmi._records import record
from dmmi.losses._log_link import Poisson


@record("loss.hazard")
class Hazard(Poisson):
    """A row is a stretch of one subject's time at risk, whose log is the offset. y says if an event ends it.

    That has Poisson's likelihood. A stretch holds at most one event, so there is no dispersion to estimate.
    """

    name = "hazard"
    link_name = "log hazard"
    dispersion = "one"  # type: ignore[assignment]
