"""Graphs and distributions as SVG, HTML and matplotlib figures. Imported only when a picture is wanted."""
