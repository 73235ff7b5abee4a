import numpy as np
import pytest
from pandas.testing import assert_frame_equal

from epidsl import cache
from epidsl.cache import Memory
from epidsl.driver import Options, execute
from epidsl.load import load
from tests.conftest import series

STATE = {"weights": np.arange(6.0).reshape(2, 3), "steps": np.array([1, 2]), "name": "é", "low": -np.inf, "none": None}
VALUES = [10 + t + t * t % 5 for t in range(13)]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("EPIDSL_CACHE", str(tmp_path / "cache"))


def recalled(fit=lambda: STATE):
    memory = Memory(on_disk=True)
    np.testing.assert_equal(memory.recall("meaning", fit), STATE)
    return memory.recalled


def run(desk, values, other="naive()"):
    text = f"""model m = arima([0, 1, 1], none)
model other = {other}
goal g = forecast(target = d.y, models = [m, other], test = rolling(3))"""
    return execute(load(desk.write("s.epi", series(values) + text)).spec, Options())


def test_a_cached_run_equals_a_fresh_one_and_refits_only_what_changed(desk):
    fresh, again = run(desk, VALUES[:-1]), run(desk, VALUES[:-1])
    assert fresh.recalled == 0 < again.recalled
    for name, table in fresh.results["g"].tables.items():
        assert_frame_equal(again.results["g"].tables[name], table, check_exact=True)
    assert run(desk, VALUES[:-1], "drift()").recalled == run(desk, VALUES).recalled == again.recalled
    assert run(desk, [99, *VALUES[1:]]).recalled == 0


def test_a_damaged_entry_is_fitted_again():
    assert (recalled(), recalled()) == (0, 1)
    disk = Memory(on_disk=True)._disk
    (key,) = disk
    disk[key] = disk[key].replace(np.float64(5).tobytes(), np.float64(7).tobytes())
    assert (recalled(), recalled()) == (0, 1)


def test_a_damaged_index_is_started_again(desk):
    desk.write("cache/fits-1/cache.db", b"not a database" * 100)
    (desk.folder / "cache/fits-1").chmod(0o700)
    assert (recalled(), recalled()) == (0, 1)


def test_a_full_disk_loses_no_fit(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(cache.diskcache.Cache, "set", full)
    assert (recalled(), recalled()) == (0, 0)


def test_a_folder_that_others_can_write_is_not_used(desk):
    recalled()
    (desk.folder / "cache/fits-1").chmod(0o777)
    assert recalled() == 0
