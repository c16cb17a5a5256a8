"""pyAgrum's structure learners and exact posteriors."""

import json
from typing import Any

import pyagrum
from protocol import ask_each, ready, serve


def greedy(csv: str) -> dict[str, Any]:
    learner = pyagrum.BNLearner(csv)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    return _learn(learner)


def miic(csv: str) -> dict[str, Any]:
    learner = pyagrum.BNLearner(csv)
    learner.useMIIC()
    return _learn(learner)


def _learn(learner: Any) -> dict[str, Any]:
    ready()
    return {"edges": [[learner.nameFromId(node) for node in arc] for arc in learner.learnDAG().arcs()]}


def posteriors(xmlbif: str, questions: str) -> dict[str, Any]:
    """The faster of its two engines, each built once."""
    network = pyagrum.BayesNet()
    network.loadBIFXML(xmlbif)
    ready()

    def ask_all(engine: Any) -> dict[str, Any]:
        def ask(question: Any) -> dict[str, float]:
            target, given = question
            engine.setEvidence(given)
            engine.setTargets({target})
            return dict(zip(network.variable(target).labels(), engine.posterior(target).tolist(), strict=True))

        return ask_each(ask, json.loads(questions))

    engines = pyagrum.LazyPropagation(network), pyagrum.VariableElimination(network)
    return min(map(ask_all, engines), key=lambda result: result["seconds"])


serve(greedy, miic, posteriors)
