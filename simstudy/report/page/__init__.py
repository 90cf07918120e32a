"""The results as HTML: the report's page, and the summary in a notebook."""

from simstudy.report.page.render import notebook_html, page_html

__all__ = ["notebook_html", "page_html"]
