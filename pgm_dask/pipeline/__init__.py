"""Relearning on a schedule.

file        the pipeline file, checked
running     the steps of a run, in order
splitting   the held-out rows
evaluation  the fit on them, and the comparison with the published model
changes     edges gained and lost, and columns that drifted
store       the published model, and the folder and record of each run
outputs     the scores and the report of the published model
answering   a dataset with a model's answers added, which the command line shares
"""
