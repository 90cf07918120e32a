"""The report: one self-contained page, with figures and tables for a paper."""
