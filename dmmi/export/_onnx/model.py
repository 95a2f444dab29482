"""The graph's inputs and output, around its sums of terms."""

import json

import numpy as np
from onnx import ModelProto, TensorProto, ValueInfoProto, helper, numpy_helper

from dmmi._version import __version__
from dmmi.data.names import distinct
from dmmi.data.table import Feature
from dmmi.export._cycles import wrap
from dmmi.export._onnx.graph import Graph, Tensor
from dmmi.export._onnx.sums import add_terms, read_spline
from dmmi.export._plan import LARGEST_EXPONENT, Plan, are_numbers, takes_numbers

# Fixed, so that a newer onnx package does not write what older runtimes refuse.
_IR_VERSION = 9
_OPERATOR_SETS = {"": 20, "ai.onnx.ml": 4}


def write_onnx(plan: Plan) -> ModelProto:
    # In ONNX an empty name means no input at all.
    names, features = distinct(plan.names, taken=[""]), plan.schema.features
    inputs = {
        j: _input(names[j], feature) for j, feature in enumerate(features) if j not in plan.schema.ignored
    }
    declared = list(inputs.values())
    if plan.offset_name is not None and plan.offset_name not in names:
        declared.append(_column(plan.offset_name, TensorProto.DOUBLE, "The offset, on the link's scale."))
    taken = {value.name for value in declared}
    (result,) = distinct(["probabilities" if plan.classes else "prediction"], taken)
    graph = Graph(taken)
    if plan.axes:
        totals = add_terms(graph, plan, _axis_inputs(graph, plan, names))
    else:
        declared = declared or [_column(names[0], TensorProto.STRING, "Only its length is used.")]
        shape = graph.apply("Concat", graph.apply("Shape", Tensor(graph, declared[0].name)), [1], axis=0)
        totals = graph.apply("Expand", plan.intercepts, shape)
    graph.apply("Identity", _predict(graph, plan, totals), output=result)
    dims: list[str | int] = ["rows", len(plan.classes)] if plan.classes else ["rows"]
    output = helper.make_tensor_value_info(result, TensorProto.DOUBLE, dims)
    model = helper.make_model(
        helper.make_graph(graph.nodes, "dmmi", declared, [output], graph.constants),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(domain, version) for domain, version in _OPERATOR_SETS.items()],
        producer_name="dmmi",
        producer_version=__version__,
    )
    if plan.classes:
        helper.set_model_props(model, {"classes": json.dumps(plan.classes)})
    return model


def _column(name: str, kind: int, meaning: str) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, ["rows"], meaning)


def _input(name: str, feature: Feature) -> ValueInfoProto:
    if not takes_numbers(feature):
        return _column(name, TensorProto.STRING, f"A level's label, or {_gap_text(feature)!r} for a gap.")
    calendar = f" on the {feature.calendar} calendar" if feature.calendar else ""
    meanings = {
        "boolean": "0 or 1",
        "datetime": f"Seconds since 1970{calendar}{' in UTC' if feature.zone else ''}",
        "timedelta": "Seconds",
    }
    return _column(name, TensorProto.DOUBLE, f"{meanings.get(feature.kind, 'A number')}, or NaN for a gap.")


def _gap_text(feature: Feature) -> str:
    """A tensor of text has no missing value. Empty text stands for one, unless that is a level."""
    return distinct([""], taken=map(str, feature.levels))[0]


def _axis_inputs(graph: Graph, plan: Plan, names: list[str]) -> Tensor:
    """(axes, rows): encoded, and wrapped into any cycle."""
    cycles, columns = {axis.feature: axis.cycle for axis in plan.axes}, {}
    for position in plan.used_features:
        feature, value = plan.schema.features[position], Tensor(graph, names[position])
        value = _codes(graph, feature, value) if feature.has_levels else value
        columns[position] = value if (cycle := cycles[position]) is None else wrap(value, cycle, graph)
    joined = graph.apply("Concat", *(columns[axis.feature] for axis in plan.axes), axis=0)
    return graph.apply("Reshape", joined, [len(plan.axes), -1])


def _codes(graph: Graph, feature: Feature, labels: Tensor) -> Tensor:
    """Each level's code, with NaN for a gap and −1 for an unseen level."""
    if are_numbers(feature.levels):
        keys = np.array([*feature.levels, np.nan], dtype=np.float64)
    else:
        keys = np.array([*map(str, feature.levels), _gap_text(feature)], dtype=object)
    return graph.apply(
        "LabelEncoder",
        labels,
        domain="ai.onnx.ml",
        keys_tensor=numpy_helper.from_array(keys),
        values_tensor=numpy_helper.from_array(np.r_[np.arange(len(feature.levels)), np.nan]),
        default_tensor=numpy_helper.from_array(np.array([-1.0])),
    )


def _predict(graph: Graph, plan: Plan, totals: Tensor) -> Tensor:
    """From (rows, sums) to (rows,), or for a classifier to (rows, classes)."""
    recipe = plan.recipe
    value = totals if recipe.spline is None else read_spline(graph, recipe.spline, totals)
    if recipe.bounds is not None:
        value = value.clip(*map(float, recipe.bounds))
    if plan.offset_name is not None:
        value += Tensor(graph, plan.offset_name).unsqueeze(-1)
    if recipe.link == "logit":  # the first class has a score of 0
        value *= np.array([0.0, 1.0])
    if plan.classes:
        return graph.apply("Softmax", value, axis=1)
    if recipe.link == "log":
        value = graph.apply("Exp", value.clip(-LARGEST_EXPONENT, LARGEST_EXPONENT))
    return value.take(0, 1)
