"""What a model predicts, and what reports call it on the link's scale."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from dmmi._types import Floats
from dmmi.data import Schema
from dmmi.losses import Loss
from dmmi.report._charts import Quantity
from dmmi.report._names import listing, number, with_units

# What the exponential of a link's value is.
_EXPONENTIALS = {
    "log": "",
    "logit": "odds of ",
    "cumulative logit": "odds of ",
    "softmax": "relative odds of ",
}


@dataclass(frozen=True)
class Target:
    schema: Schema
    loss: Loss

    @property
    def name(self) -> str:
        label = self.schema.target.label
        return "y" if label is None else str(label)

    @property
    def title(self) -> str:
        return with_units(self.name, self.schema.target.units)

    @property
    def has_link(self) -> bool:
        return self.loss.link != "identity"

    @property
    def multiplies(self) -> bool:
        """Whether the exponentials of the terms are factors."""
        return self.loss.link in _EXPONENTIALS

    @property
    def units(self) -> str | None:
        """Of values on the link's scale."""
        return None if self.has_link else self.schema.target.units

    @property
    def classes(self) -> list[str]:
        """Empty for a regressor."""
        return [str(label) for label in self.schema.classes] if self.schema.accepts.classes else []

    @property
    def outputs(self) -> list[str]:
        """The classes along the last axis of values on the link's scale. Two classes have no such axis."""
        return self.classes if self.loss.outputs_are_classes else []

    @property
    def means(self) -> list[str]:
        """The same for probabilities, which ordered classes have from a single output."""
        return self.classes if self.loss.means_are_classes else []

    def find_output(self, label: Any) -> int:
        if self.loss.thresholds:
            raise ValueError("class_label has nothing to choose, since ordered classes share each effect.")
        if not self.outputs:
            raise ValueError("class_label chooses among three or more classes, which this model lacks.")
        if str(label) in self.outputs:
            return self.outputs.index(str(label))
        if label in (labels := self.schema.classes.tolist()):
            return labels.index(label)
        raise ValueError(f"class_label must be one of {listing(labels, 'classes_')}; got {label!r}.")

    def subject(self, output: int | None = None) -> str:
        """Such as "claims", or "outcome = yes" for the class that an output is about."""
        if output is None and self.loss.thresholds:
            return f"a higher {self.name}"
        output = 1 if len(self.classes) == 2 else output
        return self.name if output is None else f"{self.name} = {self.classes[output]}"

    def on_link(self, output: int | None = None) -> str:
        """Such as "log odds of outcome = yes"."""
        return f"{self.loss.link_name} of {self.subject(output)}" if self.has_link else self.name

    def value(self, multiplies: bool, output: int | None = None) -> Quantity:
        name = _EXPONENTIALS[self.loss.link] + self.subject(output) if multiplies else self.on_link(output)
        return Quantity(with_units(name, self.units), multiplies=multiplies)

    def effect(self, multiplies: bool, output: int | None = None) -> Quantity:
        name = ("multiplier of " if multiplies else "effect on ") + self.value(multiplies, output).name
        return Quantity(name, is_effect=True, multiplies=multiplies)

    def outcome(self, link_values: Floats, output: int | None = None) -> str:
        """One row's prediction in words, such as "probability of outcome = yes ≈ 0.83"."""
        mean = np.ravel(self.loss.mean(np.asarray(link_values)[np.newaxis]))
        if not self.classes:
            return f"{self.name} ≈ {number(mean[0])}"
        place = int(mean.argmax()) if output is None else output
        return f"probability of {self.subject(place)} ≈ {number(mean[place])}"

    @property
    def loss_text(self) -> str:
        """Such as "tweedie, with a log link (power 1.5)"."""
        loss: Any = self.loss.unlinked
        text = loss.name.replace("_", " ") + (f", with a {self.loss.link} link" if self.has_link else "")
        if loss.thresholds:
            return f"{text} (thresholds {', '.join(number(value, 3) for value in loss.thresholds)})"
        constants = [f"{one.name} {number(getattr(loss, one.name), 3)}" for one in fields(loss)]
        return f"{text} ({', '.join(constants)})" if constants and not self.classes else text
