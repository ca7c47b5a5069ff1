"""The report of real ledgers: what it must say, and what it must never say."""

import csv
import hashlib
import io
import re
from base64 import b64encode
from html.parser import HTMLParser

import pyarrow.parquet
import pytest
from markdown_it import MarkdownIt
from support.project import Project

from ledger.audit import report
from ledger.audit.bundle import open_bundle
from ledger.audit.evidence import Evidence

RUNNER = """
import math, time

ODD = [math.nan, math.inf, -math.inf, None, -0.0, -5, 1e16]
TEXTS = ["=1+1", "-2+3", "@x", "nan", "-7", "a\\x1b[31m\\ud800,\\"b\\"\\nc", " +1"]

def main(cell):
    p = cell.params
    if p["job"] == "odd":
        n = p["n"]
        ragged = {"late": {"inner": [0.5, None]}} if n == 6 else {}
        return {"x": ODD[n], "text": TEXTS[n], "huge": 10**30 + n, "state": n or "s"} | ragged
    score = p.get("base", 10) + p["seed"] % 10 + 3 * (p.get("arm", "plain") != "plain")
    cell.report(1, score=score / 2)
    cell.report(2, score=score)
    if p.get("rate") == 0.7:
        time.sleep(60)
    if p["seed"] == p.get("crash"):
        raise ValueError(f"stuck at {score}")
    return {"score": math.nan if p.get("rate") == 0.9 else score + p.get("rate", 0)}
"""
HOSTILE = "<img src=x onerror=a()>|*b*"
SECRET = 424200


def stage(seeds, **keys):
    params = {"job": "score"} | keys.pop("params", {})
    fixed = {"run": "train:main", "metrics": ["score"], "retries": 0, "gpus": 0}
    return fixed | {"params": params, "seeds": {"seed": seeds}} | keys


def stages(margin):
    gain = f'cells(arm="{HOSTILE}").score - cells(arm="plain").score'
    chosen = {"value": "cells().rate", "order": ["-cells().score"]}
    view = {"title": HOSTILE, "x": "rate", "y": "score"}
    easy = {"gates": {"easy": "all(available(cells().score) > 0)"}}
    return {
        "screen": stage(
            0,
            grid={"rate": [0.1, 0.3, 0.7, 0.9]},
            wall_cap=2,
            select={"rate": chosen},
            views=[view],
        ),
        "odd": stage(2**64 - 1, params={"job": "odd"}, grid={"n": {"range": 7}}, metrics=["x"]),
        "open": stage([21, 22, 23], params={"crash": 23}, **easy),
        "dropped": stage([41, 42], params={"crash": 42}, **easy),
        "secret": stage(
            [31, 32, 33],
            params={"crash": 33, "base": SECRET},
            blind=True,
            let={"average": "mean(available(cells().score))"},
            views=[{"title": "Scores", "x": "seed", "y": "score"}],
            **easy,
        ),
        "confirm": stage(
            [11, 12, 13],
            params={"rate": {"selected": "screen.rate"}},
            grid={"arm": ["plain", HOSTILE]},
            let={"gain": f"{gain} + cells(arm='plain').seed - 12"},
            gates={"each": "all(gain > 2.5)", "bound": f"lower_bound(gain, 0.95) >= {margin}"},
            outcomes={"pass": "adopt", "fail": "keep_plain"},
        ),
        "final": stage([51], after="confirm", **easy),
    }


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self._texts = html, [], []
        self.feed(html)
        self.text = " ".join("".join(self._texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))
        self._texts.append(" " * (tag == "td"))

    def handle_data(self, data):
        self._texts.append(data)

    def having(self, name):
        return [found for _, found in self.tags if name in found.get("class", "").split()]

    def section(self, start):
        sections = (Page(html) for html in re.findall("<section.*?</section>", self.html, re.S))
        return next(section for section in sections if section.text.startswith(start))


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("report"))
    project.write("train.py", RUNNER)
    (project.path / "prose.md").write_bytes(b"\xef\xbb\xbfFirst\r\n</pre><script>a()</script>")
    top = {"document": "prose.md", "limits": [f"Small {HOSTILE}"], "code": ["train.py"]}
    project.ledger("run", project.protocol(stages(5), **top), code=None)
    project.ledger("freeze", project.protocol(stages(-5), **top), code=4)
    project.api.note("study", "a\x1b[2Jb\udc80")
    project.api.close("study/dropped", "out of budget")
    project.write("old.csv", "seed,score\n21,1\n22,2\n23,3\n")
    project.ledger("import", "study", "old.csv", "--stage", "open")
    yield project
    project.close()


@pytest.fixture(scope="module")
def evidence(study):
    return Evidence.of_ledger(study.api.registry, "study/confirm")


@pytest.fixture(scope="module")
def files(evidence):
    return {name: content.decode() for name, content in report.files(evidence).items()}


@pytest.fixture(scope="module")
def page(files):
    return Page(files["report.html"])


def test_question_verdict_and_limits_come_first(page):
    header = Page(page.html[page.html.index("<header>") : page.html.index("</header>")]).text
    wanted = ["Does it work?", "fail keep_plain", "0 of 2 gates passed", f"Small {HOSTILE}"]
    places = [header.index(text) for text in wanted]
    assert places == sorted(places)


def test_the_page_loads_nothing_and_its_policy_admits_only_its_own_style(page):
    assert not {tag for tag, _ in page.tags} & {"script", "img", "link", "iframe", "object"}
    anchors = {f"#{found['id']}" for _, found in page.tags if "id" in found}
    for _, found in page.tags:
        assert not found.keys() & {"src", "style", "onerror"}
        assert "href" not in found or found["href"] in anchors
    style = re.search("<style>(.*)</style>", page.html, re.S)[1]
    assert "url(" not in style
    digest = b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert f"default-src 'none'; style-src 'sha256-{digest}';" in page.html


def test_users_text_stays_text(page, files):
    assert "First\n&lt;/pre&gt;&lt;script&gt;" in page.html
    assert r"a\x1b[2Jb\udc80" in page.text
    assert not any("\x1b" in text for text in files.values())
    tables = Page(MarkdownIt("commonmark").enable("table").render(files["table.md"]))
    assert not {tag for tag, _ in tables.tags} & {"img", "em", "a"}
    assert f"plain 3 12.3 ± 1.0 {HOSTILE} 3 15.3 ± 1.0" in tables.text


def test_seeds_fall_on_their_side_of_the_threshold(page):
    confirm = page.section("study/confirm")
    threshold = float(confirm.having("threshold")[0]["x1"][:-1])
    holding, breaking = (
        [float(mark["cx"][:-1]) for mark in confirm.having(name)] for name in ("holds", "breaks")
    )
    assert len(holding) == 2
    assert breaking[0] < threshold < min(holding)
    (bar,) = confirm.having("interval")
    assert bar["x1"] == confirm.having("breaks")[1]["cx"]
    assert len(confirm.having("plain")) == 3


@pytest.mark.parametrize("name", ["open incomplete", "dropped abandoned"])
def test_provisional_values_never_read_as_a_pass(page, files, name):
    section = page.section(f"study/{name}")
    assert "provisional and decide nothing" in section.text
    assert section.having("plain") and section.having("failed")
    assert not section.having("pass") and not section.having("holds")
    block = files["table.md"].partition(f"study/{name.replace(' ', ': ')}")[2].partition("\n## ")[0]
    assert "| undecided |" in block and "| pass |" not in block


def test_a_blocked_stage_says_why(page):
    assert "cannot run: confirm failed" in page.section("study/final blocked").text


def test_a_blind_stage_shows_no_metric(page, files, evidence):
    scores = [str(SECRET + offset) for offset in (1, 2, 3)] + [str(SECRET // 2)]
    for text in files.values():
        assert not [score for score in scores if score in re.sub("[0-9a-f]{12,}", "", text)]
    section = page.section("study/secret")
    assert "blind" in section.text and "2 of 3 cells" in section.text
    assert not section.having("chart") and not section.having("forest")
    table = pyarrow.parquet.read_table(io.BytesIO(report.parquet(evidence))).to_pylist()
    assert [row["score"] for row in table if row["stage"] == "secret"] == [None, None]


def test_an_imported_stage_is_marked_wherever_it_is_named(page, files):
    for text in (page.text, files["table.md"]):
        after = re.findall("(?=open-imported(.{0,30}))", text)
        assert after and all("NOT PREREGISTERED" in each for each in after)
    rows = list(csv.DictReader(io.StringIO(files["records.csv"])))
    assert [row["stage"] for row in rows if row["imported"]] == ["open-imported"] * 3


def test_a_selection_shows_its_candidates_and_why_one_won(page):
    screen = page.section("study/screen")
    assert "0.3 came first of 4 eligible candidates" in screen.text
    assert len(screen.having("chosen")) == 1
    marks = [found["href"] for tag, found in screen.tags if tag == "use" and "class" in found]
    # The view's four cells, and the ends of two learning curves.
    assert sorted(marks) == ["#nonfinite"] * 2 + ["#ok"] * 2 + ["#timeout"] * 2


def test_every_deviation_is_listed(page):
    text = page.section("Deviations").text
    for wanted in (">= -5", "out of budget", "ValueError: stuck at 13", "hit the wall cap"):
        assert wanted in text


def test_values_stay_distinct_and_exact(page, files):
    assert "0 nan 1 inf 2 -inf 3 null 4 -0.0 5 -5 6 1e+16" in page.section("study/odd").text
    rows = csv.DictReader(io.StringIO(files["records.csv"], newline=""))
    odd = [row for row in rows if row["stage"] == "odd"]
    assert [row["x"] for row in odd] == ["nan", "inf", "-inf", "null", "-0.0", "-5", "1e+16"]
    texts = ["'=1+1", "'-2+3", "'@x", "nan", "-7", 'a\\x1b[31m\\ud800,"b"\nc', "' +1"]
    assert [row["text"] for row in odd] == texts
    assert ',"nan",' in files["records.csv"]
    assert [int(row["huge"]) - 10**30 for row in odd] == list(range(7))
    assert {row["seed"] for row in odd} == {str(2**64 - 1)}
    assert [row["late.inner"] for row in odd[-2:]] == ["", "[0.5, null]"]
    assert (odd[1]["state"], odd[1]["metrics.state"]) == ("nonfinite", "1")


def test_parquet_keeps_ragged_huge_and_mixed_fields(evidence):
    table = pyarrow.parquet.read_table(io.BytesIO(report.parquet(evidence)))
    odd = [row for row in table.to_pylist() if row["stage"] == "odd"]
    assert repr([row["x"] for row in odd]) == "[nan, inf, -inf, None, -0.0, -5.0, 1e+16]"
    assert odd[0]["seed"] == 2**64 - 1
    assert odd[6]["huge"] == str(10**30 + 6)
    assert odd[6]["late.inner"] == [0.5, None]
    assert [row["metrics.state"] for row in odd[:2]] == ['"s"', "1"]
    assert table.schema.field("metrics.state").metadata == {b"encoding": b"json"}
    assert odd[0]["text"] == "=1+1"


def test_a_bundle_gives_the_same_bytes_in_any_locale_and_time_zone(study, files, tmp_path):
    env = {"TZ": "Asia/Kathmandu", "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONHASHSEED": "7"}
    study.ledger("export", "study/confirm", tmp_path / "bundle", env=env)
    with open_bundle(tmp_path / "bundle") as reopened:
        again = report.files(reopened)
    for name, text in files.items():
        assert (tmp_path / "bundle" / name).read_bytes() == again[name] == text.encode()
