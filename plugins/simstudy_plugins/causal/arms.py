"""From the arm that an estimand names, as in `ate[high]`, to its code in the data."""

from __future__ import annotations

from simstudy.interfaces import InputError, Schema, find_label
from simstudy_plugins.causal.estimands import CausalEstimand, Contrast


def has_arms(schema: Schema) -> bool:
    """Whether the treatment is two arms or several, and not a dose."""
    return schema.columns[schema.role("treatment")].is_binary or bool(schema.arms)


def arm_count(schema: Schema) -> int:
    """The number of arms. A dose counts as two, one unit apart."""
    return len(schema.arms) or 2


def names_by_arm(name: str, schema: Schema) -> list[str]:
    """An effect's name for each arm against the control, as `ate[high]`. Two arms need none."""
    return [f"{name}[{label}]" for label in schema.arms[1:]] or [name]


def treated_code(estimand: CausalEstimand, schema: Schema) -> int:
    """The code of the arm that is set against the control. Of two arms, it is 1.

    Raises `InputError` unless the estimand names such an arm just where there are several.
    """
    name, labels = estimand.name, schema.arms
    if estimand.arm is None:
        if labels and estimand.contrast is not Contrast.CONTROL_MEAN:
            raise InputError(f'there are several arms; name one, as in "{name}[{labels[1]}]"')
        return 1
    if not labels:
        raise InputError(f'"{name}" names an arm, but the treatment does not have several')
    code = find_label(labels, estimand.arm, "arm")
    if code == 0:
        raise InputError(f'"{estimand.arm}" is the control, which the other arms are set against')
    return code
