"""What a study found, in sentences that follow from its tables."""

from simstudy.report.data import ReportData
from simstudy.report.findings import old
from simstudy.report.findings.claim import Claim, Findings
from simstudy.report.findings.old import critical_value

__all__ = ["Claim", "Findings", "critical_value", "findings"]


def findings(data: ReportData) -> Findings:
    """The answer, and the details."""
    claims = [Claim("Found", sentence) for sentence in old.findings(data)]
    method = "A difference is called only beyond its Monte Carlo error."
    return Findings(claims[:4], claims[4:], method)
