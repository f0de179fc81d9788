from contextlib import closing

from factory.plant import encoded, ms, reading

from tailrace.factory.pipeline import Pipeline
from tailrace.factory.stores.embedded import open_embedded


def stored(folder, batches):
    now_ms = ms(100)
    with closing(open_embedded(folder, clock=lambda: now_ms)) as stores:
        pipeline = Pipeline(stores, wall_clock=lambda: now_ms)
        for batch in batches:
            pipeline.ingest(encoded(*batch), now_ms)
        keys = (f"FACTORY#{it}" for it in pipeline.reader.factory_ids())
        history = [it for pk in keys for it in stores.table.query(pk, "HISTORY#")]
        return dict(stores.objects.scan("")), history


def test_a_batch_that_is_written_in_parts_stores_what_small_ones_do(tmp_path):
    own = [[reading(3 * n, factory=f"f{number}") for n in range(20)] for number in range(30)]
    objects, history = stored(tmp_path / "whole", [[it for each in own for it in each]])
    assert (len(objects), len(history)) == (2400, 600)
    assert (objects, history) == stored(tmp_path / "apart", own)
