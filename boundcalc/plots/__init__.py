"""Figures. A result describes its chart (chart.py), and drawing.py puts it on Matplotlib's axes."""
