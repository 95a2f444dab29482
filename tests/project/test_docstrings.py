"""Each estimator's docstring lists its parameters where tools look for them, in any version of Python."""

import inspect
import re

import pytest

from dmmi._load import estimator_classes
from dmmi.additive._estimators import _with_shared_parameters


def listed(cls):
    lines = re.findall(r"^(\w+(?:, \w+)*)(?: :.*)?$", inspect.getdoc(cls), re.MULTILINE)
    return {name for line in lines for name in line.split(", ")}


@pytest.mark.parametrize("cls", estimator_classes().values())
def test_every_parameter_is_listed(cls):
    assert cls().get_params().keys() - listed(cls) == set()


def test_shared_parameters_line_up_whether_or_not_python_has_dedented_the_docstring():
    text = "Summary.\n\n    Parameters\n    ----------\n    {shared}\n    "
    before, after = (
        _with_shared_parameters(type("Model", (), {"__doc__": doc})) for doc in (text, inspect.cleandoc(text))
    )
    assert {"order", "random_state"} <= listed(before) == listed(after)
