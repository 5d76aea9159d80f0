"""Write golden files: `python -m tests.golden.make FOLDER`. Run it once, on a released commit.

Each NAME.rtcs has the cube that it decoded to in NAME.npy, without the pilots' correction.
"""

import sys
from pathlib import Path

import numpy as np

import rtcs
from codec.model.file import PACKAGED
from tests.scenes import scene

BAND_STEP = 12  # Of the packaged models' decoded cubes, only these bands are kept.


def freeze(folder, name, stream, model, band_step=1):
    (folder / f"{name}.rtcs").write_bytes(stream)
    np.save(folder / f"{name}.npy", rtcs.decode(stream, model, correct=False)[..., ::band_step])


def fitted_models(folder):
    """Dead bands, a black pixel and nodata; then a network, metadata and segmented packets."""
    cube = scene(14, 42, 12).astype(np.float32)
    cube[1, :, 3:5] = cube[5, 7] = 0
    cube[9, 20:23] = np.nan
    np.save(folder / "cube.npy", cube)
    for name, options, rate in [
        ("fixed", {"rate": 0.15}, {}),
        ("coded", {"coded": True, "components": 4, "decoder": "linear"}, {"bps": 2}),
    ]:
        model = rtcs.fit(scene(bands=12, seed=1), steps=30, **options)
        model.save(folder / f"{name}.safetensors")
        freeze(folder, name, rtcs.encode(cube, model, **rate), model)

    labels = {"wavelengths": tuple(range(400, 1000, 50)), "wavelength_units": "Nanometers"}
    labels |= {"fwhm": (45,) * 12, "units": "reflectance", "scale": 1e-4, "offset": -0.1}
    training = rtcs.Cube.from_array(scene(bands=12, seed=1), rtcs.Metadata(**labels))
    model = rtcs.fit(training, coded=True, components=6, steps=200)
    model.save(folder / "network.safetensors")
    place = {"crs": "EPSG:32633", "transform": (30, 0, 5e5, 0, -30, 6e6)}
    placed = rtcs.Cube.from_array(cube, rtcs.Metadata(**labels, **place))
    freeze(folder, "network", rtcs.encode(placed, model, bps=3, max_packet_bytes=128), model)


def packaged_models(folder):
    spectra = rtcs.load_model("aviris-coded").decoder_weights["prior_basis"][:4]
    spectra = spectra / spectra[0].max() * np.array([[1], [0.1], [0.03], [0.01]])
    cube = np.rint(scene(18, 38, 4) @ spectra).clip(1).astype(np.uint16)
    np.save(folder / "aviris-cube.npy", cube)
    for file in sorted(PACKAGED.rglob("*.safetensors")):
        model = rtcs.load_model(file)
        stream = rtcs.encode(cube, model, **({"bps": 0.2} if model.geometry.coded else {}))
        freeze(folder, file.stem, stream, model, BAND_STEP)


if __name__ == "__main__":
    fitted_models(Path(sys.argv[1]))
    packaged_models(Path(sys.argv[1]))
