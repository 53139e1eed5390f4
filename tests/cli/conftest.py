import pytest

from quantbag.cli import main
from tests.synthetic import random_bars


@pytest.fixture
def quantbag(capsys):
    """Run a command in this process, and return its status, output and errors."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.fixture
def price_file(tmp_path):
    random_bars(900).rename_axis("Date").to_csv(path := tmp_path / "ACME.csv")
    return path
