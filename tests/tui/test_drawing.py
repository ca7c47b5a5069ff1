"""Text, charts, and the files that they follow."""

import json
import math

from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from ledger.api.following import LOG_LINES, Curves, LogTail
from ledger.tui import charts, symbols, text

quickly = settings(derandomize=True, max_examples=60, deadline=None, database=None)
awkward = st.text("ab 日\n\t\x1b[/]\u202e", max_size=60)


def plain(line):
    return "".join(piece for piece, _ in line)


@quickly
@given(st.lists(awkward, max_size=3), st.integers(6, 40))
def test_text_keeps_to_its_width_and_holds_nothing_that_a_terminal_obeys(pieces, width):
    assert text.length(text.fit([(piece, "") for piece in pieces], width)) == width
    lines = text.wrapped("".join(pieces), width)
    assert all(cell_len(line) <= width and line.isprintable() for line in lines)
    assert "".join(lines).count("日") == "".join(pieces).count("日")


@quickly
@given(st.lists(st.floats(), min_size=1, max_size=8), st.booleans())
def test_any_curve_fills_its_panel_and_marks_a_final_nan(values, logarithmic):
    series = [charts.Series(list(enumerate([*values, math.nan])), "accent")]
    lines = charts.curves(series, 60, 8, logarithmic)
    assert len(lines) == 8 and all(text.length(line) <= 60 for line in lines)
    assert plain(lines[0]).endswith("✗")


def test_a_near_miss_is_drawn_on_the_failing_side():
    interval = {"lower": 0.9999, "mean": 50.0, "upper": None}
    clause = {"value": 0.9999, "operator": ">=", "threshold": 1, "interval": interval, "points": []}
    track, labels = map(plain, charts.number_line(clause, 40, "bad", True))
    assert track.startswith("┄┄┄◆┃━") and track.endswith("━○────")
    assert labels.split() == ["0.9999", "1", "mean", "50.0"]
    assert charts.number_line(clause | {"value": math.inf}, 40, "bad", True) == []


def test_one_failed_cell_in_a_million_shows_in_the_bar():
    assert plain(symbols.progress({"ok": 999_998, "failed": 1, "queued": 1}, 8)) == "━━━━━━╳─"


def test_a_log_is_followed_across_torn_characters_and_kept_short(tmp_path):
    tail = LogTail(path := tmp_path / "log.txt")
    assert tail.lines() == []
    with path.open("ab", buffering=0) as log:
        for byte in "one\r\ntwo é\rthree".encode():
            log.write(bytes([byte]))
            lines = tail.lines()
        assert lines == ["one", "two é", "three"] and not tail.clipped
        log.write(b"more\n" * 200_000 + b"last")
    assert len(tail.lines()) == LOG_LINES and tail.lines()[-1] == "last" and tail.clipped


def test_thinning_keeps_a_spike_and_a_nan(tmp_path):
    losses = {1234: 99.0, 2345: {"$float": "nan"}}
    reports = (
        {"step": step, "seconds": 0, "metrics": {"loss": losses.get(step, 1.0)}}
        for step in range(5000)
    )
    (path := tmp_path / "curve.jsonl").write_text("".join(f"{json.dumps(r)}\n" for r in reports))
    curves = Curves(path)
    assert curves.names() == ["loss"]
    points = dict(curves.points("loss"))
    assert len(points) < 1000 and points[1234] == 99 and math.isnan(points[2345]) and 4999 in points
