"""Which model, challenge or tuned parameter is meant."""

from quantbag.errors import StudyError
from quantbag.settings import unknown
from quantbag.study.result.result import Result


def ranking(result: Result) -> list[str]:
    """List the verdict's model, then the others by their evidence of alpha."""
    return list(result.evidence.ranking)


def failed_challenges(result: Result, model: str) -> list[str]:
    challenges = result.challenges
    failed = challenges[(challenges["model"] == model) & ~challenges["passed"]]
    return list(failed["challenge"])


def find_model(result: Result, model: str | None) -> str:
    """Return ``model`` if the study has it; by default, the one that the verdict speaks of."""
    if model is None:
        return result.evidence.best
    if model not in result.models:
        raise StudyError(unknown("model", model, result.models))
    return model


def tuned(result: Result) -> list[tuple[str, str]]:
    """List each model and parameter that was tuned."""
    pairs = result.tuning[["model", "parameter"]].drop_duplicates()
    return list(pairs.itertuples(index=False, name=None))


def find_tuned(result: Result, model: str | None, parameter: str | None) -> tuple[str, str]:
    """Return the first tuned model and parameter that agree with those given."""
    for tuned_model, tuned_parameter in tuned(result):
        if model in (None, tuned_model) and parameter in (None, tuned_parameter):
            return tuned_model, tuned_parameter
    raise StudyError(
        f"No tuning for model = {model!r} and parameter = {parameter!r}; this study tuned "
        f"{tuned(result) or 'nothing'}. A parameter is tuned when it is given as a list."
    )
