"""``Blend``: several books traded as one."""

import math
import os
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

from quantbag.settings import as_list


class Part(NamedTuple):
    source: Any
    """The name of a model of the same study, a ``Result``, or a saved one's folder."""
    model: str | None
    """Which of a result's models."""
    share: float


@dataclass(frozen=True, eq=False)
class Blend:
    """Several models' books in one account.

    Their weights are added up first, so that opposite trades cost nothing.

    It is a model of a study, and so a trial, with its own verdict and its place in the report.

    Parameters
    ----------
    members
        Each is the name of another model of the study, another study's ``Result``, or the folder of
        a saved one. Where a result has several models, give a pair: ``(result, "forest")``. A
        mapping gives each member's share too.
    shares
        What each member's weights are multiplied by. By default they share the money equally.
    folder
        Where the members' relative paths start.

    Examples
    --------
    >>> import quantbag as qb
    >>> both = qb.Blend({"momentum": 0.7, "reversal": 0.3})
    >>> models = {"momentum": {}, "reversal": {}, "both": both}
    >>> qb.Study(models=models).run(qb.sample_prices(), workspace=None).evidence.trials
    3
    """

    members: Any
    _: KW_ONLY
    shares: Any = None
    folder: Path = Path()
    """Where relative paths start: a study file's own folder."""

    @property
    def parts(self) -> list[Part]:
        """List the members with their shares. It raises ``ValueError``, as settings do.

        :meta private:
        """
        members = as_list(self.members)
        shares = as_list(self.shares)
        if isinstance(self.members, Mapping):
            members = list(self.members)
            shares = [*self.members.values(), *shares]
        if len(members) < 2:
            raise ValueError("a blend takes two or more models or results. List them.")
        shares = shares or [1 / len(members)] * len(members)
        if len(shares) != len(members) or not all(_is_share(share) for share in shares):
            raise ValueError(
                f"a blend of {len(members)} needs as many shares, each above 0, and not {shares}."
            )
        return [
            Part(*_source_and_model(member), float(share))
            for member, share in zip(members, shares, strict=True)
        ]

    def as_written(self) -> dict[str, Any]:
        """As in a study file. A result that was never saved has only its name to give.

        :meta private:
        """
        members = []
        for source, model, _ in self.parts:
            name = (
                os.fspath(source)
                if isinstance(source, str | os.PathLike)
                else f"the result of {source.name}"
            )
            members.append([name, model] if model else name)
        return {"blend": members, "shares": [part.share for part in self.parts]}


def _is_share(share: Any) -> bool:
    return isinstance(share, Real) and not isinstance(share, bool) and 0 < float(share) < math.inf


def _source_and_model(member: Any) -> tuple[Any, str | None]:
    source, model = (
        member if isinstance(member, list | tuple) and len(member) == 2 else (member, None)
    )
    if not (isinstance(source, str | os.PathLike) or hasattr(source, "provenance")):
        raise ValueError(
            "a blend's member is a model's name, a result or its folder, not a "
            f"{type(source).__name__}."
        )
    if not isinstance(model, str | None):
        raise ValueError(
            f"in a blend, a pair is a result and the name of its model, not {model!r}. Use shares "
            "for sizes."
        )
    return source, model
