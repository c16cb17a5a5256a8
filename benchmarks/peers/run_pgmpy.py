"""pgmpy's variable elimination."""

import json
import warnings
from typing import Any

from protocol import ask_each, ready, serve

with warnings.catch_warnings(action="ignore", category=FutureWarning):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import XMLBIFReader


def posteriors(xmlbif: str, questions: str) -> dict[str, Any]:
    engine = VariableElimination(XMLBIFReader(xmlbif).get_model())
    ready()

    def ask(question: Any) -> dict[str, float]:
        target, given = question
        factor = engine.query([target], given, show_progress=False)
        return dict(zip(factor.state_names[target], factor.values.tolist(), strict=True))

    return ask_each(ask, json.loads(questions))


serve(posteriors)
