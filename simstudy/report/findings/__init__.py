"""What a study found, in sentences that follow from its tables."""

from simstudy.report.findings.answer import findings
from simstudy.report.findings.claim import Claim, Findings

__all__ = ["Claim", "Findings", "findings"]
