"""Writes a Bayesian network in the formats of other programs.

files    the format by extension, and the list of new names beside the file
tables   the network as named states and full tables
names    what each format accepts as a name, and renaming without collisions
formats  BIF, Hugin NET and XMLBIF
graphs   GraphML and DOT
"""
