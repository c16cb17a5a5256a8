"""What every folder may use: errors, checks on options, seeds, words, storage, the model file and the compiler."""
