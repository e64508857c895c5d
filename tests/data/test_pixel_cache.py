import pickle

import numpy as np

from alloop.data.pixel_cache import PixelCache

BYTES = np.arange(15, dtype=np.uint8).reshape(1, 3, 5)
FLOATS = np.linspace(0, 1, 24, dtype=np.float32).reshape(2, 4, 3).transpose(2, 0, 1)


def test_pictures_come_back_with_their_type_and_order_in_memory():
    cache = PixelCache(200)
    cache.put(7, BYTES)
    cache.put(2, FLOATS)
    for row, given in ((7, BYTES), (2, FLOATS)):
        np.testing.assert_array_equal(cache.get(row), given, strict=True)
        assert cache.get(row).strides == given.strides
    assert cache.get(7).base is cache.get(2).base
    assert cache.get(0) is None


def test_a_full_cache_keeps_what_it_has():
    cache = PixelCache(2 * BYTES.nbytes)
    for row in range(3):
        cache.put(row, BYTES + row)
    np.testing.assert_array_equal(cache.get(0), BYTES)
    np.testing.assert_array_equal(cache.get(1), BYTES + 1)
    assert cache.get(2) is None


def test_a_worker_is_sent_no_pixels():
    cache = PixelCache()
    cache.put(0, BYTES)
    sent = pickle.dumps(cache)
    assert len(sent) < 200
    assert pickle.loads(sent).get(0) is None
