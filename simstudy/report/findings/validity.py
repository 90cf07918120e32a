"""Claims on bias, on the coverage of intervals, and on posteriors."""

from __future__ import annotations

from simstudy.report.data import ReportData
from simstudy.report.findings.claim import Section
from simstudy.report.findings.departures import Departures, Ideal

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
)
_REFERENCE_SPREAD = Ideal(
    "spread_error",
    0,
    above="has a larger standard error than the reference, as a fraction of it,",
    below="has a smaller standard error than the reference, as a fraction of it,",
    met="No gap from the reference's standard error can be seen",
    withdrawn="A gap from the reference's standard error cannot be ruled out",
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
        brief = coverage.briefly(f"{opening} is too low", serious)
    else:
        brief = coverage.overall(opening)
    return Section.of("Intervals", brief, coverage.in_full())


def posteriors(data: ReportData) -> Section:
    """Whose posteriors are calibrated: the truth, drawn from the prior, is uniform within them."""
    shift, spread = (Departures(data, ideal, data.cases) for ideal in (_CENTRED, _WIDE_ENOUGH))
    sentences = []
    if shift.misses:
        opening = "The truth's mean rank in its posterior, less 1/2, should be 0. It is off"
        sentences.append(shift.briefly(opening, shift.misses))
    if spread.misses:
        opening = "The ranks' spread should be 1, and more means too narrow a posterior. It is off"
        sentences.append(spread.briefly(opening, spread.misses))
    if not sentences:
        sentences = [*shift.unmissed(), *spread.unmissed()]
    return Section.of("Posteriors", " ".join(sentences), [*shift.in_full(), *spread.in_full()])


def against_the_reference(data: ReportData) -> list[Section]:
    """How far each estimator's estimates and standard errors are from the reference's."""
    reference = data.manifest.reference
    openings = {
        _REFERENCE_MEAN: f"Estimates differ from those of {reference}, in its standard errors,",
        _REFERENCE_SPREAD: f"Standard errors differ from those of {reference}, as a fraction,",
    }
    sections = []
    for ideal, opening in openings.items():
        departures = Departures(data, ideal, data.cases, without=reference)
        brief = " ".join(departures.unmissed())
        if departures.misses:
            brief = departures.briefly(opening, departures.misses)
        sections.append(Section.of(f"Against {reference}", brief, departures.in_full()))
    return sections
