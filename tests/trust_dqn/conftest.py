import pytest

from trust_dqn.simulation.data import image_set


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Keep tests away from the user's own cache and data."""
    folder = tmp_path / "cache"
    folder.mkdir()
    monkeypatch.setattr(image_set, "user_cache_path", lambda *args, **kwargs: folder)
    monkeypatch.delenv("TRUST_DQN_DATA", raising=False)
    return folder
