"""A run that repeats the one last saved in a folder keeps that save's page, tables and charts."""

import hashlib
import json
import os
import pickle
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Any

from quantbag.market.prices import FIELDS
from quantbag.study import Result
from quantbag.workspace.outputs import Content, Hashes, read_manifest, text_content

RECIPE = "details/recipe.json"
_OUTSIDE_TABLES = ("factors", "coverage", "unmatched", "rates")
"""These read files that no forecast, weight or price need reflect."""


def recipe_of(result: Result, *settings: Any) -> str:
    """Digest all that a fresh result's files are made from, with the ``settings`` of the save."""
    facts = result.to_dict()
    del facts["fits"], facts["provenance"]["run_id"]
    run = result.run
    digest = hashlib.sha256()
    digest.update(json.dumps([facts, run.identities, settings, list(_source_files())]).encode())
    # The provenance has the bars' fingerprint. The bytes of the rest are never read back.
    beside_bars = (field.name for field in fields(run.prices) if field.name not in FIELDS)
    for name in beside_bars:
        digest.update(pickle.dumps(getattr(run.prices, name)))
    for name in _OUTSIDE_TABLES:
        digest.update(repr(result.table(name).to_numpy().tolist()).encode())
    for model, book in run.backtest.books.items():
        digest.update(run.backtest.predictions[model].forecast.tobytes())
        digest.update(book.equity.to_numpy().tobytes())
    return digest.hexdigest()


def _source_files() -> Iterator[tuple[str, int, int]]:
    """List the package's files with their sizes and times, since code can change in a version."""
    for folder, subfolders, names in os.walk(Path(__file__).parents[1]):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            status = os.stat(os.path.join(folder, name))
            yield name, status.st_size, status.st_mtime_ns


def recipe_content(recipe: str, files: list[str]) -> Content:
    return text_content(json.dumps({"format": 1, "recipe": recipe, "files": files}, indent=1))


def made_from(recipe: str, folder: Path) -> Hashes:
    """Return the hashes of the files that a folder's last save made from this recipe, if any."""
    try:
        content = (folder / RECIPE).read_bytes()
        saved = json.loads(content)
        if saved["recipe"] != recipe:
            return {}
        listed = read_manifest(folder)
        own_hash = hashlib.sha256(content).hexdigest()
        return {name: listed[name] for name in saved["files"]} | {RECIPE: [own_hash]}
    except (OSError, ValueError, TypeError, KeyError):
        return {}
