"""Plots, the HTML page and statistics, from finished runs. No torch."""
