import itertools
import logging

from varqtl import progress


def lines(caplog, monkeypatch, seconds_each, total):
    clock = itertools.count(0, seconds_each)
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with caplog.at_level(logging.INFO, "varqtl"):
        assert list(progress.track(range(total), "Scanning", total)) == list(range(total))
    return caplog.messages


def test_a_log_gets_the_progress_and_time_left_now_and_then(caplog, monkeypatch):
    found = lines(caplog, monkeypatch, 10, 1000)
    assert found[:2] == ["Scanning", "Scanning: 0% done, about 2.8 h left"]
    assert found[-1] == "Scanning: 98% done, about 3 min left"
    assert 15 < len(found) < 30


def test_a_short_stage_gets_one_line(caplog, monkeypatch):
    assert lines(caplog, monkeypatch, 0.1, 50) == ["Scanning"]
