import socket
from pathlib import Path

import curl_cffi
import pytest
from hypothesis import HealthCheck, settings

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


class NetworkReached(BaseException):
    """Not an Exception, so that yfinance's catch-all handlers let it through."""


@pytest.fixture(autouse=True, scope="session")
def no_network():
    """Only loopback can be reached. curl_cffi bypasses Python's sockets, so it is stopped
    separately.
    """

    def refuse(*args, **kwargs):
        raise NetworkReached

    def loopback_only(self, address, connect=socket.socket.connect):
        if self.family != socket.AF_UNIX and address[0] not in ("127.0.0.1", "::1", "localhost"):
            raise NetworkReached(address)
        return connect(self, address)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(curl_cffi.Curl, "perform", refuse)
        patch.setattr(curl_cffi.AsyncCurl, "add_handle", refuse)
        patch.setattr(socket.socket, "connect", loopback_only)
        yield


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Every test has a default workspace of its own."""
    monkeypatch.setenv("QUANTBAG_WORKSPACE", str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(scope="session")
def shared():
    """Real vendor files, which may not be redistributed with the project."""
    if not SHARED.is_dir():
        pytest.skip("the real price files in ../shared/data are absent")
    return SHARED


@pytest.fixture
def yahoo(monkeypatch, tmp_path_factory):
    """A simulated exchange under the real yfinance, with a clock of its own."""
    from tests.fake_yahoo import FakeYahoo

    return FakeYahoo().install(monkeypatch, tmp_path_factory.mktemp("yfinance"))
