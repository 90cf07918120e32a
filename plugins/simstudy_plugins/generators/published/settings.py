"""The published model's sizes, and the constants of its loss and its training."""

from __future__ import annotations

from typing import Annotated, Literal

import attrs

from simstudy.expressions import Expression
from simstudy.interfaces import Between, Count, Function, InputError, OptionGroup, Positive
from simstudy_plugins.generators.learned.options import LatentSize

Weight = Annotated[float, Between(0)]
Layers = tuple[Annotated[int, Between(1, 4096)], ...]
Scale = Literal["none", "unit"]


@attrs.frozen
class Constraint:
    """The penalty `weight * |statistic - target|`, on the data generated for each minibatch.

    The statistic reads the table's columns, `y0`, `y1` and `propensity`, in the table's units.

    Attributes:
        expression: The statistic as an expression, such as `mean(y1 - y0)`.
        function: Or as a function in a plugin file, which takes a dictionary of tensors.
        target: The value that the statistic should have.
        weight: The penalty for each unit that it is off.
    """

    expression: Expression | None = None
    function: Function | None = None
    target: float = 0.0
    weight: Weight = 10.0

    def __attrs_post_init__(self) -> None:
        if (self.expression is None) == (self.function is None):
            raise InputError('a constraint has either an "expression" or a "function"')


@attrs.frozen(kw_only=True)
class PublishedSettings(OptionGroup):
    """The options of one try of the published model. The defaults are the paper's.

    Attributes:
        latent: The dimensions of the latent code.
        encoder: The units in each hidden layer of the encoder.
        covariate_decoder: The units in each hidden layer from the code to the covariates.
        treatment_decoder: The units in each hidden layer from the covariates to the treatment.
        outcome_decoder: The units in each hidden layer from the covariates and the code to the
            two potential outcomes.
        draws: The codes drawn for each row in a training step.
        relaxation: The slope of the sigmoid that stands for a step when a category or the
            treatment is drawn in training.
        scale: `unit` maps the continuous covariates and the outcome to [0, 1], as the paper did
            with its second table. `none` leaves them, as it did with its first. By default it is
            `none` only if all of them are near unit scale.
        epochs: The passes over the training rows. By default 40 with `scale: unit`, or else 10.
        batch_share: The fraction of the training rows in a minibatch.
        learning_rate: Adam's step size.
        epsilon: The constant in the denominator of Adam's step.
        kl_weight: The weight of the code's divergence from its prior.
        continuous_weight: The weight of the continuous covariates' mean squared error.
        categorical_weight: The weight of the categorical covariates' cross-entropy.
        treatment_weight: The weight of the treatment's cross-entropy.
        outcome_weight: The weight of the outcome's loss.
        mismatch_cost: The outcome's loss in a row whose generated treatment is not its own.
        variance_divisor: The outcome's variance in its loss is the mean squared error over this.
        trust_divisor: The decoded propensity has the weight exp(-covariates' loss / this) in the
            treatment's loss, and the share treated has the rest.
        label_smoothing: How far the observed treatment is moved towards 1/2 in its loss.
        correlation: The target for the correlation of the two potential outcomes, or null for none.
        correlation_weight: The penalty for each unit that the correlation is off its target.
        constraints: Further penalties, such as `{expression: mean(y1 - y0), target: 1}`.
    """

    latent: LatentSize = 10
    encoder: Layers = (8,)
    covariate_decoder: Layers = (8, 8)
    treatment_decoder: Layers = (8, 8)
    outcome_decoder: Layers = (16, 16)
    draws: Count = 8
    relaxation: Positive = 30.0
    scale: Scale | None = None
    epochs: Count | None = None
    batch_share: Annotated[float, Between(0.0001, 1)] = 0.2
    learning_rate: Positive = 0.01
    epsilon: Positive = 1e-7
    kl_weight: Weight = 1.0
    continuous_weight: Weight = 200.0
    categorical_weight: Weight = 200.0
    treatment_weight: Weight = 200.0
    outcome_weight: Weight = 200.0
    mismatch_cost: Weight = 10.0
    variance_divisor: Positive = 5.0
    trust_divisor: Positive = 10.0
    label_smoothing: Annotated[float, Between(0, 1)] = 0.1
    correlation: Annotated[float, Between(-1, 1)] | None = 0.5
    correlation_weight: Weight = 10.0
    constraints: tuple[Constraint, ...] = ()
