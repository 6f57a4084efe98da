import time

import pytest

from eermstat.progress import track, waiting


@pytest.mark.parametrize("show", [True, False])
def test_only_long_work_shows_a_bar_and_it_can_be_turned_off(show, capsys):
    with waiting("quick", show):
        assert list(track(range(3), "quick", show)) == [0, 1, 2]
    with waiting("unknown", show):
        for _ in track(range(3), "counted", show):
            time.sleep(1.1)
    shown = capsys.readouterr().err
    assert ["unknown" in shown, "counted" in shown, "quick" in shown] == [show, show, False]
