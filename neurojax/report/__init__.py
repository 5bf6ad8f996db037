"""Figures and pages, drawn from saved Sections alone."""

from neurojax.report.page import write_page, write_report

__all__ = ["write_page", "write_report"]
