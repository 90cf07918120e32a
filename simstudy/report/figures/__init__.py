"""The report's figures."""

from simstudy.report.figures.rendering import RenderedFigure, rendered_figures

__all__ = ["RenderedFigure", "rendered_figures"]
