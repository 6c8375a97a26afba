"""Plots and the demo page. Each module requires an extra, so none is imported here."""
