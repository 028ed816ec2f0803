"""pytest reads options from here even when it is given no path."""

import pytest

pytest.register_assert_rewrite("support")


def pytest_addoption(parser):
    parser.addoption("--no-guests", action="store_true", help="skip the tests that need QEMU")
    parser.addoption("--long", action="store_true", help="also run the tests that CI leaves out")
    parser.addoption("--half", type=int, choices=(1, 2), help="run only every other file")


@pytest.fixture(autouse=True)
def own_state_home(monkeypatch, tmp_path_factory):
    """However a test starts a gateway, that writes nothing to the user's home."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state-home")))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)


def pytest_collection_modifyitems(config, items):
    if half := config.getoption("half"):
        # A file stays whole, since its tests may share a server.
        files = sorted({item.path for item in items})[half - 1::2]
        items[:] = [item for item in items if item.path in files]
    for item in items:
        if item.get_closest_marker("long") and not config.getoption("long"):
            item.add_marker(pytest.mark.skip("it is left to --long, to keep CI short"))
