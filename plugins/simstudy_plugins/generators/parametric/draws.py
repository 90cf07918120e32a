"""Evaluating an expression that holds random draws: its value, or its mean.

A value is a number, an array that broadcasts to `(replicates, n)`, or a vector, which is
`(width, replicates, n)`.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache

import numpy as np

from simstudy.expressions import (
    DISTRIBUTIONS,
    NUMPY,
    Backend,
    Call,
    Chain,
    Draw,
    Expression,
    Node,
    Scope,
    Vector,
    arm_probabilities,
    whole_number,
)
from simstudy.interfaces import FloatArray, InputError, under
from simstudy_plugins.generators.parametric.allocation import allocate
from simstudy_plugins.numerics.noise import Noise

#: Computes `cluster_mean`, `cumsum` or `lag`, from its name and its arguments.
WithinCluster = Callable[[str, list[FloatArray]], FloatArray]
#: The draws whose vectors run over their categories, of which they give only one.
FROM_CATEGORIES = ("categorical", "randomize")


def draw_variable(
    section: str | None,
    name: str,
    expression: Expression,
    earlier: Mapping[str, FloatArray],
    noise: Noise,
    reuses_noise: bool = False,
    within_cluster: WithinCluster | None = None,
) -> FloatArray:
    """The value of the expression that the study file has under any `section`, and `name`.

    With `reuses_noise`, each call for this variable has the same noise, as its two arms need.
    """

    def draw(node: Draw, arguments: dict[str, FloatArray]) -> FloatArray:
        return _draw(node, arguments, noise, (section, name, node), reuses_noise)

    scope = _scope(earlier, draw, within_cluster)
    keys = (name,) if section is None else (section, name)
    with under(*keys):
        try:
            value: FloatArray = expression.evaluate(scope)
        except InputError as error:
            error.cause = f'"{name}": {error.cause}'
            raise
        if np.ndim(value) > 3:
            raise InputError(f'"{name}" is a matrix, which only a constant may be')
        if not noise.is_extreme and np.isnan(value).any():
            raise InputError(f'"{name}" is sometimes undefined, as log(-1) or 0/0 would be')
    return value


def _scope(
    earlier: Mapping[str, FloatArray],
    draw: Callable[[Draw, dict[str, FloatArray]], FloatArray],
    within_cluster: WithinCluster | None,
) -> Scope:
    return Scope(earlier.__getitem__, draw=draw, within_cluster=within_cluster, has_matrices=True)


def _draw(
    node: Draw,
    arguments: dict[str, FloatArray],
    noise: Noise,
    noise_name: Hashable,
    reuses_noise: bool,
) -> FloatArray:
    """One draw in an expression: a transform of standard noise, unless a quicker way will do."""
    distribution = DISTRIBUTIONS[node.distribution]
    parameters, width = _parameters(node, arguments, noise.is_extreme)
    # In a whole population, a fixed allocation is no different from a coin for each unit.
    if not noise.is_population:
        if node.distribution == "randomize":
            return allocate(noise, noise_name, **parameters)
        if distribution.sample and not reuses_noise:
            return _sample_directly(distribution.sample, parameters, noise, width)
    assert distribution.transform is not None
    standard_noise = noise.standard(distribution.noise, noise_name, width)
    value: FloatArray = distribution.transform(standard_noise, **parameters)
    return value


def _parameters(
    node: Draw, arguments: dict[str, FloatArray], is_extreme: bool
) -> tuple[dict[str, FloatArray], int | None]:
    """A draw's parameters, and its width if it is a vector.

    They are checked, except at extreme noise: `bernoulli(0.5 + 0.05 * W)` is a law in any sample.
    """
    distribution = DISTRIBUTIONS[node.distribution]
    if distribution.transform is None:
        raise InputError(f"{node.distribution}() is a prior, and cannot be drawn from")
    if node.distribution == "randomize" and np.ndim(arguments.get("p", 0)) == 3:
        arguments = arguments | {"p": arguments["p"] / np.abs(arguments["p"]).sum(axis=0)}
    if not is_extreme:
        distribution.check(node.distribution, arguments)

    for parameter, argument in arguments.items():
        if argument.ndim > 3 and parameter != "cov":
            raise InputError(f'"{parameter}" of {node.distribution}() cannot be a matrix')

    widths: set[int] = set()
    if node.distribution not in FROM_CATEGORIES:
        widths = {len(argument) for argument in arguments.values() if argument.ndim >= 3}
    if "size" in arguments:
        widths.add(whole_number(arguments["size"]))
    if len(widths) > 1:
        raise InputError(f"{node.distribution}() is given vectors of lengths {sorted(widths)}")
    width = widths.pop() if widths else None
    return distribution.complete(arguments, NUMPY), width


def _sample_directly(
    sample: Callable[..., FloatArray],
    parameters: dict[str, FloatArray],
    noise: Noise,
    width: int | None,
) -> FloatArray:
    """A draw by NumPy's own method, from each replicate's generator in turn."""
    values = np.empty(noise.shape if width is None else (width, *noise.shape))
    for replicate, generator in enumerate(noise.generators):
        rows = slice(None if noise.lengths is None else noise.lengths[replicate])
        its_values = values[..., replicate, rows]
        its_parameters = {key: of_replicate(x, replicate, rows) for key, x in parameters.items()}
        its_values[:] = sample(generator, its_values.shape, **its_parameters)
    return noise.padded(values)


def of_replicate(value: FloatArray, replicate: int, rows: slice = slice(None)) -> FloatArray:
    """A value in one replicate: without the axis of the replicates, if it has one."""
    if value.ndim == 0:
        return value
    is_common = value.shape[-2] == 1
    return value[..., 0 if is_common else replicate, rows]


def conditional_mean(
    expression: Expression,
    earlier: Mapping[str, FloatArray],
    part: Node | None = None,
    is_extreme: bool = False,
    within_cluster: WithinCluster | None = None,
) -> FloatArray:
    """The mean of an expression that `has_mean`, or of one `part`, given the earlier variables."""

    def mean_of_draw(node: Draw, arguments: dict[str, FloatArray]) -> FloatArray:
        parameters, width = _parameters(node, arguments, is_extreme)
        formula = DISTRIBUTIONS[node.distribution].mean
        assert formula is not None
        mean: FloatArray = formula(**parameters)
        return mean if width is None else mean * np.ones((width, 1, 1))

    scope = _scope(earlier, mean_of_draw, within_cluster)
    value: FloatArray = expression.evaluate(scope, part)
    return value


def has_survival(node: Node) -> bool:
    """Whether it is one draw, whose `chance_above` given the earlier variables is known."""
    if not isinstance(node, Draw) or any(child.is_random for child in node.children):
        return False
    return DISTRIBUTIONS[node.distribution].survival is not None


def chance_above(
    expression: Expression,
    time: float,
    earlier: Mapping[str, FloatArray],
    is_extreme: bool,
    within_cluster: WithinCluster | None,
) -> FloatArray:
    """The chance of a value above a positive `time`, for an expression that `has_survival`."""

    def survival(node: Draw, arguments: dict[str, FloatArray]) -> FloatArray:
        parameters, _ = _parameters(node, arguments, is_extreme)
        formula = DISTRIBUTIONS[node.distribution].survival
        assert formula is not None
        # At extreme noise a parameter may be out of its range, and the formula with it.
        return np.clip(formula(time, **parameters), 0, 1)

    chance: FloatArray = expression.evaluate(_scope(earlier, survival, within_cluster))
    return chance


def draws_category(node: Node) -> bool:
    """Whether it is one draw from categories, whose chances are not themselves drawn."""
    is_draw = isinstance(node, Draw) and node.distribution in FROM_CATEGORIES
    return is_draw and not any(child.is_random for child in node.children)


def chance_of(
    expression: Expression,
    value: float,
    earlier: Mapping[str, FloatArray],
    within_cluster: WithinCluster | None,
) -> FloatArray:
    """The chance of a value, for an expression that `draws_category`."""

    def at_value(node: Draw, arguments: dict[str, FloatArray]) -> FloatArray:
        parameters, _ = _parameters(node, arguments, is_extreme=True)
        if node.distribution == "randomize":
            return _chance(value, arm_probabilities(parameters["p"]), parameters["values"])
        return _chance(value, parameters["probabilities"], parameters["values"])

    scope = _scope(earlier, at_value, within_cluster)
    chance: FloatArray = expression.evaluate(scope)
    return chance


def _chance(
    x: FloatArray | float, probabilities: FloatArray, values: FloatArray | None
) -> FloatArray:
    labels = range(len(probabilities)) if values is None else values
    return np.asarray(sum(p * (x == label) for p, label in zip(probabilities, labels)))


def log_density(
    expression: Expression, value: FloatArray, earlier: Mapping[str, FloatArray]
) -> FloatArray:
    """That of an expression which is one draw, at `value`. A vector's elements are summed."""

    def at_value(node: Draw, arguments: dict[str, FloatArray]) -> FloatArray:
        parameters, _ = _parameters(node, arguments, is_extreme=True)
        formula = DISTRIBUTIONS[node.distribution].log_density or _categorical_log_density
        by_element: FloatArray = formula(NUMPY, value, **parameters)
        return by_element.sum(axis=0) if by_element.ndim == 3 else by_element

    density: FloatArray = expression.evaluate(Scope(earlier.__getitem__, draw=at_value))
    return density


def has_density(node: Node) -> bool:
    """Whether it is one draw, whose `log_density` given the earlier variables is known."""
    if not isinstance(node, Draw) or any(child.is_random for child in node.children):
        return False
    has_formula = DISTRIBUTIONS[node.distribution].log_density is not None
    return has_formula or node.distribution == "categorical"


def _categorical_log_density(
    xp: Backend, x: FloatArray, probabilities: FloatArray, values: FloatArray | None
) -> FloatArray:
    log_chance: FloatArray = xp.log(_chance(x, probabilities, values))
    return log_chance


@lru_cache(maxsize=4096)
def has_mean(node: Node) -> bool:
    """Whether putting each draw's mean in its place gives the expression's mean."""
    is_random = [child.is_random for child in node.children]
    if isinstance(node, Draw):
        return DISTRIBUTIONS[node.distribution].mean is not None and not any(is_random)
    if not any(is_random):
        return True
    return _is_linear(node, is_random) and all(has_mean(child) for child in node.children)


def _is_linear(node: Node, is_random: list[bool]) -> bool:
    """Whether a node is linear in its random children."""
    if isinstance(node, Vector):
        return True
    if isinstance(node, Chain):
        return all(
            _is_linear_operation(operator, any(is_random[:right]), is_random[right])
            for right, operator in enumerate(node.operators, start=1)
        )
    if isinstance(node, Call):
        has_fixed_condition = node.function == "where" and not is_random[0]
        return has_fixed_condition or node.function in ("negative", "sum")
    _, has_random_index = is_random
    return not has_random_index


def _is_linear_operation(operator: str, is_left_random: bool, is_right_random: bool) -> bool:
    match operator:
        case "+" | "-":
            return True
        case "*":
            return not (is_left_random and is_right_random)
        case "/":
            return not is_right_random
    return not (is_left_random or is_right_random)
