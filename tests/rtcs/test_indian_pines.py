import numpy as np

from rtcs.indian_pines import mend_high_bytes
from tests.scenes import scene


def test_damaged_high_bytes_are_told_from_sound_ones():
    true = scene(60, 60, 80, peak=7000)
    damaged = np.where(true >> 8 == 0x0D, true - 768, true)
    assert min((damaged != true).mean(), (true >> 8 == 0x0A).mean()) > 0.03
    assert (mend_high_bytes(damaged) != true).sum() < 0.002 * (damaged != true).sum()


def test_the_scenes_histogram_has_no_hole(pines):
    below, mended, above = np.bincount(pines.ravel() >> 8)[0x0C:0x0F]
    assert 0.9 * min(below, above) < mended < 1.1 * max(below, above)
