"""The command that shows both answers: no edge in real prices, and an edge in made-up ones."""

from pathlib import Path
from tempfile import TemporaryDirectory

from quantbag.cli import terminal
from quantbag.cli.options import Out, RunOptions, Workspace

PLANTED_NAME = "Demo: a signal planted in made-up prices"
SEAL = "2014-01-01"


def demo(out: Out = None, workspace: Workspace = None) -> None:
    """Study the NASDAQ, then made-up prices with a planted signal, offline.

    It writes two reports. Your workspace gets no trial and no seal from it.
    """
    folder = RunOptions(out=out, workspace=workspace).folder("demo")
    _study_real_prices(folder)
    terminal.show()
    _study_planted_signal(folder / "planted")


def _study_real_prices(folder: Path) -> None:
    terminal.show("1. REAL PRICES: the default study on the NASDAQ Composite, 1999-2018.\n")
    with terminal.progress_bar("Fitting") as progress:
        import quantbag as qb

        result = qb.Study(name="demo").run(qb.sample_prices(), workspace=None, progress=progress)
    terminal.show_result(result)
    terminal.show(f"Report: {result.save(folder)}")


def _study_planted_signal(folder: Path) -> None:
    """Go round the research loop once, in a workspace that is then thrown away."""
    import quantbag as qb
    from quantbag.market.planted import planted_prices

    terminal.show(
        "2. MADE-UP PRICES with a planted signal: each day leans the way of the day before, far "
        "more than in any liquid market. This shows what an edge looks like.\n"
    )
    prices = planted_prices()
    study = qb.Study(name=PLANTED_NAME, models=["forest"], refit_every=252)
    with TemporaryDirectory(prefix="quantbag-demo-") as workspace:
        terminal.show(f"Seal.    {qb.seal(SEAL, workspace=workspace)}")
        screen = qb.screen(prices, features=["lag"], horizons=[1], workspace=workspace)
        terminal.show(f"Screen.  {screen.sentence}")
        first_try = study.run(prices, workspace=workspace)
        terminal.show(f"Try.     {first_try.evidence.sentence}")
        confirmation = study.confirm(prices, workspace=workspace)
        terminal.show(f"Confirm. {confirmation.evidence.sentence}")
        terminal.show(f"Report: {confirmation.save(folder)}")
