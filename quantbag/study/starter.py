"""A new workspace: a commented study, and sample prices for it."""

from importlib.resources import files
from pathlib import Path

from quantbag.errors import StorageError
from quantbag.market import sample_prices
from quantbag.storage import write_atomically, writing


def start_workspace(study_file: Path) -> list[Path]:
    """Write both files, or neither if one is already there."""
    prices_file = study_file.parent / "prices" / "NASDAQ.csv"
    for path in (study_file, prices_file):
        if path.exists():
            raise StorageError(
                f"{path} already exists, and was left as it is. Start in another folder."
            )
    bars = sample_prices().bars("NASDAQ").rename_axis("date")
    write_atomically(prices_file, bars.to_csv().encode())
    write_atomically(study_file, files(__package__).joinpath("starter.toml").read_bytes())
    for name in ("data", "reports"):
        folder = study_file.parent / name
        with writing(folder):
            folder.mkdir(exist_ok=True)
    return [study_file, prices_file]
