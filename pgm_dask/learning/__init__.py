"""What all learners share: from a table to coded blocks on the workers. Start at `dataset`."""
