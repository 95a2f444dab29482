import matplotlib
import pytest

from tests.report.planted import MIXED_TERMS, additive, mixed_table

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    from matplotlib import pyplot

    yield
    pyplot.close("all")


@pytest.fixture(scope="package")
def table():
    return mixed_table()


@pytest.fixture(scope="package")
def mixed(table):
    return additive(table, MIXED_TERMS)
