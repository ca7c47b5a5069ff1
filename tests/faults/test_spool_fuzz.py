"""Whatever a spool holds, the collector takes what is sound, and every command works afterwards."""

import contextlib
import random
import socket
import tracemalloc
import zlib

import pytest

from ledger import canonical, limits
from ledger.api import Ledger
from ledger.execution import spool
from ledger.execution.collector import Collector
from ledger.registry import claims

HASH = "ab" * 32
ODD = [
    *(None, True, 0, -1, 1, 2**63, 10**400, 0.5, -0.5, 1e300, float("nan"), float("inf")),
    *("", "ok", "timeout", "finished", "lost", "verdict", "../../x", "\0", "\ud800", HASH),
    *([], {}, [[]], [0, 0], [-1], ["a"], {"a": None}, {"$float": []}, {"../x": {"link": "y"}}),
    canonical.loads("[" * 400 + "]" * 400),
]
KEYS = ["kind", "claim", "cell", "stage", "blind", "record", "outcome", "error", "slurm", "id"]


def honest_events(cells):
    environment = {"kind": "environment", "python": "3.11.7", "implementation": "cpython"}
    environment |= {"platform": "linux", "packages": {"a": "1"}, "variables": {}, "gpus": []}
    yield ["environment", environment]
    for cell in cells:
        started = {"index": cell, "started": 1.7e9, "device": "here", "cores": 1}
        started["environment"] = canonical.digest(environment)
        progress = {"progress": {"step": 1, "last": {"score": 1}, "last_finite": {"score": 1}}}
        ended = {"index": cell, "outcome": "finished", "wall_seconds": 0.5, "peak_memory": 9}
        ended["record"] = {"state": "ok", "metrics": {"score": cell}}
        files = {"artifacts": {"a/b": {"link": "c"}}}
        yield ["started", started]
        yield ["progress", progress | {"index": cell}]
        yield ["returned", ended]
        yield ["finished", started | ended | progress | files]
    yield ["closed", {"left": []}]


def encoded(events, claim):
    seed, texts = zlib.crc32(claim.encode()), (canonical.dumps(each).encode() for each in events)
    return b"".join(b"%08x %s\n" % (zlib.crc32(text, seed), text) for text in texts)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], (dict, list)):
            yield from places(value[key])


def with_wrong_types(events, draw):
    events = canonical.loads(canonical.dumps(list(events)))
    for holder, key in draw.sample(list(places(events)), 6):
        if isinstance(holder, dict) and draw.random() < 0.3:
            holder[draw.choice(KEYS)] = holder.pop(key, None)
        else:
            holder[key] = draw.choice(ODD)
    for _ in range(draw.choice([0, 0, 1, 3])):
        moved = draw.choice([events.pop, events.__getitem__])(draw.randrange(len(events)))
        events.insert(draw.randrange(len(events)), moved)
    return events[: draw.choice([None, None, draw.randrange(len(events))])]


def garbled(data, draw):
    start = draw.randrange(len(data))
    end = start + draw.choice([0, 1, 40, 400, 900, len(data)])
    return data[:start] + draw.choice([b"", b"\n", bytes(300), draw.randbytes(9)]) + data[end:]


@pytest.fixture
def opened(project):
    gates = {"all": "all(last_finite(cells().score) >= 0)"}
    file = project.study(
        seeds={"seed": {"range": 600}}, reuse_process=True, gates=gates, retries=99
    )
    with Ledger.open(project.path, create=True) as made:
        made.freeze(project.path / file)
        made.registry.layout.spools.mkdir(exist_ok=True)
        yield made


def new_claim(registry, host):
    with registry.writing() as transaction:
        (stage,) = transaction.outline.stages
        cells = claims.claimable(transaction, stage, None, 3)
        place = {"worker": "gone", "executor": "gone", "host": host, "device": "here"}
        return claims.claim(transaction, stage, cells, **place)


def test_damage_never_gives_a_cell_another_result(tmp_path):
    draw, path = random.Random(1), tmp_path / "spool"
    whole, kept = encoded(honest_events(range(4)), HASH), 0
    for _ in range(800):
        path.write_bytes(garbled(whole, draw))
        reading = spool.read(path, HASH)
        for attempt in filter(None, [*reading.finished, *reading.cut_short, reading.under_way]):
            if "record" in attempt:
                assert attempt["record"]["metrics"] == {"score": attempt["index"]}
                kept += 1
    assert 1600 < kept < 3200


def test_no_spool_poisons_the_ledger(project, opened):
    draw, registry, records = random.Random(2), opened.registry, 0
    for _ in range(180):
        claim = new_claim(registry, socket.gethostname())
        data = encoded(with_wrong_types(honest_events(claim.body["cells"]), draw), claim.id)
        data = garbled(data, draw) if data and draw.random() < 0.2 else data
        registry.layout.spool(claim.id).write_bytes(data)
        opened.status()
        collected = Collector(registry).collect(lambda each, claim=claim: each.seq == claim.seq)
        assert len(collected.ends) == 1
        records += sum("record" in attempt for _, attempt in collected.attempts)
    assert 200 < records < 500

    project.ledger("worker")
    assert opened.gate("study")["verdict"] in ("pass", "fail")
    for cell in opened.cells("study")[::5]:
        opened.show(cell["id"])
    opened.verify()
    project.ledger("history")
    project.ledger("export", "study", project.outside / "bundle")


def test_a_long_attempt_is_read_once_and_keeps_no_writer_waiting(opened, monkeypatch):
    registry, claim = opened.registry, new_claim(opened.registry, "another host")
    environment, started, progress, *_ = honest_events(claim.body["cells"])
    events = [environment, started, *[progress] * 2000]
    registry.layout.spool(claim.id).write_bytes(encoded(events, claim.id))
    collector = Collector(registry)
    collector.collect()
    monkeypatch.delattr(spool, "read")
    assert collector.collect().attempts == []


def test_a_spool_without_line_ends_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "SPOOL_LINE_BYTES", 2**20)
    path = tmp_path / "spool"
    with path.open("wb") as file:
        file.seek(2**26)
        file.write(b"\n" + encoded(honest_events([0]), HASH))
    with contextlib.ExitStack() as stack:
        tracemalloc.start()
        stack.callback(tracemalloc.stop)
        assert len(spool.read(path, HASH).finished) == 1
        assert tracemalloc.get_traced_memory()[1] < 2**23
