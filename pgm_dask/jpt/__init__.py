"""Joint probability trees. Start at `learn_jpt` for learning, and at `joint_tree` for what is learned."""
