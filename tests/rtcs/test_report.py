import base64
import io
import re

import numpy as np
import pytest
from matplotlib.image import imread

from codec.cubes import Cube, Metadata, open_cube
from codec.errors import InputError
from codec.metrics import compare
from rtcs.report import plots
from rtcs.report.page import write_picture, write_report

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


def cubes(shape=(16, 12, 8), metadata=None):
    original = np.random.default_rng(0).integers(100, 4000, shape, np.uint16)
    return Cube.from_array(original, metadata), Cube.from_array(original + np.float32(3))


def images(page):
    encoded = re.findall(r'src="data:image/png;base64,([^"]+)"', page)
    return [imread(io.BytesIO(base64.b64decode(text))) for text in encoded]


def test_the_page_is_self_contained_and_shows_text_as_text(tmp_path):
    metadata = Metadata(wavelengths=range(400, 1200, 100), wavelength_units=r"$\oops$<b>")
    original, decoded = cubes(metadata=metadata)
    decoded.read()[2:6, :, :] = np.nan
    decoded.read()[9, 7] += 500
    quality, path = compare(original, decoded), tmp_path / "page.html"
    extras = {"figures": {"<i>bps": "0.08"}, "latency_cycles": [1200, 1300]}
    write_report(path, original, decoded, quality, title="<script>é", **extras)
    page = path.read_text("utf-8")
    assert not re.search(r"<script|<i>|<b>|href=|src=\"(?!data:)", page)
    for text in ("&lt;script&gt;é", f"{quality.psnr:.2f}", "0.08", "1,200 to 1,300", "384 values"):
        assert text in page
    assert len(images(page)) == 5


@pytest.mark.parametrize("value", [0, 5])
def test_a_single_exact_value_still_makes_a_page(tmp_path, value):
    cube, path = open_cube(np.full((1, 1, 1), value, np.uint16)), tmp_path / "page.html"
    write_report(
        path, cube, open_cube(cube.read().astype("f4")), title="tiny", quality=compare(cube, cube)
    )
    assert ">exact<" in path.read_text("utf-8")


def test_the_picture_of_a_long_scene_is_small_and_marks_lost_lines(tmp_path):
    original, decoded = cubes((20_000, 4, 3))
    decoded.read()[5000:9000] = np.nan
    write_picture(tmp_path / "scene.png", original, decoded)
    picture = imread(tmp_path / "scene.png")[..., :3]
    left, right = np.array_split((picture == (1, 0, 1)).all(axis=2), 2, axis=1)
    assert max(picture.shape) < 1500
    assert left.mean() < 0.01 and right.mean() > 0.1


def test_false_colour_avoids_bad_and_empty_bands():
    wavelengths = (0.55, 0.56, 0.65, 0.66, 0.86, 0.87, 1.6, 2.2)
    original, _ = cubes(metadata=Metadata(wavelengths=wavelengths, bad_bands=(4,)))
    original.read()[..., 0] = 0
    assert plots.false_colour_bands(original) == [5, 2, 1]


def test_a_picture_never_replaces_a_cube(tmp_path):
    np.save(tmp_path / "scene.npy", cubes()[0].read())
    cube = open_cube(tmp_path / "scene.npy")
    with pytest.raises(InputError, match="would replace the input"):
        write_picture(tmp_path / "scene.npy", cube, cube)
