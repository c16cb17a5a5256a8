"""The models that users hold, and the way from their values to cells and back.

model > predictor > joint   what each level adds: a file, predictions and samples, a joint distribution
bayesian_network, dependency_network (both on networks), joint_probability_tree, mixture; loading
question, assignments, samples          one question
jobs, answers, filling, remarks         many rows
interventions, associations             a Bayesian network's own questions
"""
