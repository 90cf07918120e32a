"""Reading a store that is larger than its cache."""

import numpy as np
import pytest

from simstudy.results import parts, store
from simstudy.results.parts import DecodedPart
from simstudy.results.segment import Segment
from simstudy.results.store import Store

SHARDS, CELLS, EACH = 8, 60, 5


def rows(cell, replicates):
    numbers = {
        "replicate": replicates,
        "status": np.zeros(len(replicates), dtype=np.int8),
        "estimate": cell + replicates / 1000,
    }
    warnings = {int(r): f"cell {cell}, replicate {r}" for r in replicates if (r + cell) % 7 == 0}
    return Segment(str(cell), "mean", numbers, {"warning": warnings} if warnings else {})


@pytest.fixture
def sharded(tmp_path, monkeypatch):
    """Each shard's part has a few rows of every cell, and the cache holds a quarter of them all."""
    monkeypatch.setattr(store, "_CACHED_ROWS", SHARDS * CELLS * EACH // 4)
    monkeypatch.setattr(parts, "_ROW_GROUP_SIZE", 13)
    writer = Store(tmp_path)
    for shard in range(SHARDS):
        replicates = shard * EACH + np.arange(1, EACH + 1)
        writer.add([rows(cell, replicates) for cell in range(CELLS)])
        writer.flush()
    return writer


def test_rows_come_back_in_any_order_of_reading(sharded):
    for reader in (sharded, Store(sharded.folder)):
        for cell in np.random.default_rng(1).permutation(CELLS).tolist():
            (segment,) = reader.read(str(cell), SHARDS * EACH)
            written = rows(cell, np.arange(1, SHARDS * EACH + 1))
            np.testing.assert_equal(segment.numbers, written.numbers)
            assert segment.texts == written.texts


def test_gathering_shards_decodes_each_row_about_once(sharded, monkeypatch):
    decoded, read = [], DecodedPart.read

    def counted(*arguments):
        decoded.append(read(*arguments))
        return decoded[-1]

    monkeypatch.setattr(DecodedPart, "read", counted)
    reader = Store(sharded.folder)
    for cell in range(CELLS):
        reader.read(str(cell), SHARDS * EACH)
    assert sum(map(len, decoded)) < 1.5 * SHARDS * CELLS * EACH
