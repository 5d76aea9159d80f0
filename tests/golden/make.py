"""Write the golden files: `python -m tests.golden.make FOLDER`. A new format gets a new folder."""

import sys
from pathlib import Path

import numpy as np

import rtcs
from tests.scenes import scene

if __name__ == "__main__":
    folder = Path(sys.argv[1])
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
        stream = rtcs.encode(cube, model, **rate)
        (folder / f"{name}.rtcs").write_bytes(stream)
        np.save(folder / f"{name}.npy", rtcs.decode(stream, model))
