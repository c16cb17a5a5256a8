"""The learners, a file per step."""
