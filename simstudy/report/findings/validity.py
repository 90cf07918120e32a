"""Claims on bias, on the coverage of intervals, and on posteriors."""

from __future__ import annotations

from simstudy.report.alerts import listed
from simstudy.report.data import ReportData
from simstudy.report.findings.claim import Section
from simstudy.report.findings.departures import Departures, Ideal
from simstudy.report.findings.wording import joined, proportion, signed

#: A gap from the reference is worth the first screen beyond this share of its standard error.
_NOTABLE_GAP = 0.1

_NO_BIAS = Ideal(
    "bias",
    0,
    above="is biased upwards",
    below="is biased downwards",
    met="No bias can be seen",
    withdrawn="Bias cannot be ruled out",
)
_CENTRED = Ideal(
    "calibration_shift",
    0,
    above="has posteriors that lie too low",
    below="has posteriors that lie too high",
    met="No shift of the posteriors can be seen",
    withdrawn="A shift of the posteriors cannot be ruled out",
)
_WIDE_ENOUGH = Ideal(
    "calibration_spread",
    1,
    above="has posteriors that are too narrow, or off centre,",
    below="has posteriors that are too wide",
    met="No fault can be seen in the posteriors' width",
    withdrawn="A fault in the posteriors' width cannot be ruled out",
)
_REFERENCE_MEAN = Ideal(
    "mean_error",
    0,
    above="lies above the reference, in its standard errors,",
    below="lies below the reference, in its standard errors,",
    met="No gap from the reference's estimate can be seen",
    withdrawn="A gap from the reference's estimate cannot be ruled out",
    text=lambda gap: f"{signed(gap, 2)} SE",
)
_REFERENCE_SPREAD = Ideal(
    "spread_error",
    0,
    above="has a larger standard error than the reference, as a fraction of it,",
    below="has a smaller standard error than the reference, as a fraction of it,",
    met="No gap from the reference's standard error can be seen",
    withdrawn="A gap from the reference's standard error cannot be ruled out",
    text=lambda gap: f"{signed(100 * gap, 0)}%",
)


def bias(data: ReportData) -> Section:
    """Which estimators are biased, and where."""
    departures = Departures(data, _NO_BIAS, data.cases)
    brief = " ".join(departures.unmissed())
    if departures.misses:
        brief = departures.briefly("Bias is found", departures.misses)
    return Section.of("Bias", brief, departures.in_full())


def coverage_departures(data: ReportData) -> Departures:
    """Each estimator's coverage against the confidence level."""
    level = data.manifest.level
    nominal = Ideal(
        "coverage",
        level,
        above="covers the truth more often than it should",
        below="covers the truth too rarely",
        met=f"Coverage cannot be told from {level:g}",
        withdrawn="Wrong coverage cannot be ruled out",
        is_proportion=True,
        text=proportion,
    )
    return Departures(data, nominal, data.cases)


def is_serious(coverage: float, level: float) -> bool:
    """Whether intervals miss half as often again as they should: Bradley's (1978) liberal rule."""
    return 1 - coverage > 1.5 * (1 - level)


def intervals(coverage: Departures) -> Section:
    """Whose intervals cover too rarely, and where."""
    if not coverage.figures:
        return Section.of("Intervals")
    level = coverage.ideal.value
    opening = f"The coverage of {100 * level:g}% intervals"
    serious = [miss for miss in coverage.on("below") if is_serious(miss.worst.value, level)]
    if serious:
        brief = joined(
            coverage.briefly(f"{opening} is too low", serious), coverage.the_others(serious)
        )
    else:
        brief = coverage.overall(opening)
    return Section.of("Intervals", brief, coverage.in_full())


def posteriors(data: ReportData) -> Section:
    """Whose posteriors are calibrated: the truth, drawn from the prior, is uniform within them."""
    shift, spread = (Departures(data, ideal, data.cases) for ideal in (_CENTRED, _WIDE_ENOUGH))
    faults = [
        (shift, "They are off centre (calibration_shift is not 0)", shift.misses),
        (
            spread,
            "They are too narrow (calibration_spread is over 1)",
            spread.on("above"),
        ),
        (spread, "They are too wide (calibration_spread is under 1)", spread.on("below")),
    ]
    brief = [measure.briefly(opening, misses) for measure, opening, misses in faults if misses]
    faulty = {miss.estimator for miss in (*shift.misses, *spread.misses)}
    if not faulty:
        brief = [*shift.unmissed(), *spread.unmissed()]
    elif others := [x for x in shift.figures | spread.figures if x not in faulty]:
        brief.append(f"No such fault is shown for {listed(others)}.")
    return Section.of("Posteriors", joined(*brief), [*shift.in_full(), *spread.in_full()])


def against_the_reference(data: ReportData) -> Section:
    """How far each estimator's estimates and standard errors are from the reference's."""
    reference = data.manifest.reference
    openings = {
        _REFERENCE_MEAN: "The gap in estimates",
        _REFERENCE_SPREAD: "The gap in standard errors",
    }
    brief: list[str] = []
    full: list[str] = []
    for ideal, opening in openings.items():
        gaps = Departures(data, ideal, data.cases, without=reference)
        notable = [miss for miss in gaps.misses if abs(miss.worst.value) > _NOTABLE_GAP]
        if notable:
            brief.append(gaps.briefly(f"{opening} is large", notable))
        elif gaps.figures:
            brief.append(gaps.overall(opening))
        full += gaps.in_full()
    return Section.of(f"Against {reference}", joined(*brief), full)
