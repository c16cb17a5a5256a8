"""What all models share: questions, answers for many rows, samples and mixtures. Start at `joint_model`."""
