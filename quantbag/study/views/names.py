"""Which model, or which tuned parameter, is meant."""

import numpy as np

from quantbag.errors import StudyError
from quantbag.settings import unknown
from quantbag.study.result.result import Result


def model_names(result: Result) -> list[str]:
    return result.models


def ranking(result: Result) -> list[str]:
    """The verdict's model, then the others by their evidence of alpha."""
    returns = result.evidence.returns
    best = result.evidence.best
    t, edge, ruined = (returns[name].to_numpy(float) for name in ("alpha_t", "edge", "ruined"))
    return [
        best,
        *(model for model in returns.index[np.lexsort([-t, ruined, -edge])] if model != best),
    ]


def find_model(result: Result, model: str | None) -> str:
    """``model`` if the study has it; by default, the one that the verdict speaks of."""
    if model is not None and model not in model_names(result):
        raise StudyError(unknown("model", model, model_names(result)))
    return result.evidence.best if model is None else model


def tuned(result: Result) -> list[tuple[str, str]]:
    """Each model and parameter that was tuned."""
    return list(dict.fromkeys(zip(result.tuning["model"], result.tuning["parameter"], strict=True)))


def find_tuned(result: Result, model: str | None, parameter: str | None) -> tuple[str, str]:
    """The first tuned model and parameter that agree with those given."""
    for pair in tuned(result):
        if model in (None, pair[0]) and parameter in (None, pair[1]):
            return pair
    raise StudyError(
        f"No tuning for model = {model!r} and parameter = {parameter!r}; this study tuned "
        f"{tuned(result) or 'nothing'}. A parameter is tuned when it is given as a list."
    )
