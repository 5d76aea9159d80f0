"""Measuring a decoded cube, and describing any of our files."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from codec.cubes import Cube, open_cube
from codec.cubes.missing import is_customary_fill
from codec.cubes.opening import NO_FILL, Nodata, Wavelengths, parse_nodata
from codec.errors import InputError
from codec.output import PathLike, check_output
from rtcs.progress import progress_bar

if TYPE_CHECKING:
    from codec.downlink.reassembly import Scene
    from codec.metrics import Quality
    from codec.model.file import Model
    from codec.model.library import Library, Models


def compare(
    original: np.ndarray | Cube | PathLike,
    decoded: np.ndarray | Cube | PathLike,
    *,
    nodata: Nodata = None,
    wavelengths: Wavelengths = None,
    report: PathLike | None = None,
    progress: bool = False,
) -> "Quality":
    """PSNR, RMSE and spectral angle. `report` names an HTML page to write as well."""
    from codec import metrics

    first = open_cube(original, nodata=nodata, wavelengths=wavelengths)
    # A decoded measurement may well be 0, or whatever else marks the original's gaps.
    fills, no_other_fill = parse_nodata(nodata)
    second = open_cube(
        decoded, nodata=[*filter(is_customary_fill, fills), *[NO_FILL] * no_other_fill]
    )
    if report is not None:
        check_output(report, first.files + second.files)
    with progress_bar("comparing", first.shape[0], shown=progress) as bar:
        quality = metrics.compare(first, second, maps=report is not None, advance=bar.update)
    if report is not None:
        from rtcs.report.page import write_report

        title = f"{first.name} and {second.name}"
        write_report(report, first, second, quality, title=title, inputs=first.files + second.files)
    return quality


def info(source: PathLike, model: "Models" = None, **cube_options: Any) -> dict[str, Any]:
    """What a cube, model or stream holds. `model` helps to name a stream's encoders."""
    from codec.downlink.stream_file import read_stream
    from codec.model.file import ENDING, is_model_file, load_model, packaged_names
    from codec.model.library import Library

    path = Path(source)
    if not path.exists() and str(source) not in packaged_names():
        raise InputError(f"there is no file {path}; check the name")
    if not path.exists() or (path.is_file() and (path.suffix == ENDING or is_model_file(path))):
        return describe_model(load_model(source))
    try:
        cube = open_cube(path, **cube_options)
    except InputError as not_a_cube:
        try:
            recording = read_stream(path)
        except InputError:
            raise not_a_cube from None
        library = Library(model)
        return {
            "kind": "stream",
            "bytes": recording.scanner.bytes_read,
            "other_bytes": recording.scanner.bytes_read - recording.scanner.bytes_in_packets,
            "repeated_stripes": recording.assembler.repeats,
            "scenes": [_describe_scene(scene, library) for scene in recording.scenes],
        }
    sizes = dict(zip(("lines", "samples", "bands"), cube.shape, strict=True))
    unread = {"position_not_carried": cube.unread_position} if cube.unread_position else {}
    return {"kind": "cube", **sizes, "dtype": str(cube.dtype), **cube.metadata.to_dict(), **unread}


def describe_model(model: "Model") -> dict[str, Any]:
    geometry, sensor = model.geometry, model.sensor
    layers = model.encoder.layers
    multiplies = sum(layer.weight.size / layer.weight.shape[2] / layer.stride for layer in layers)
    return {
        "kind": "model",
        "identity": f"{model.encoder.identity:06x}",
        **asdict(geometry),
        "rate": geometry.rate,
        "encoder_weights": sum(layer.weight.size for layer in layers),
        "multiplies_per_value": multiplies / geometry.bands,
        "decoder": model.decoder_shape.get("name"),
        "decoder_weights": sum(weight.size for weight in model.decoder_weights.values()),
        "gain": sensor.gain,
        "offset": sensor.offset,
        "value_range": sensor.values(np.array(geometry.count_range)).tolist(),
        "file_bands": sensor.file_bands,
        **sensor.metadata.to_dict(),
        "training_steps": model.training.get("steps"),
    }


def _describe_scene(scene: "Scene", library: "Library") -> dict[str, Any]:
    from codec.packets.space_packet import OVERHEAD_BYTES, Flag

    stripes = [scene.stripes[line] for line in sorted(scene.stripes)]
    identities = dict.fromkeys(stripe.header.identity for stripe in stripes)
    models = [library.get(identity) for identity in identities]
    size = sum(len(stripe.payload) + stripe.packets * OVERHEAD_BYTES for stripe in stripes)
    received = sum(stripe.lines for stripe in stripes if stripe.payload)
    values = received * scene.width * models[0].geometry.bands if models[0] else 0
    counts = {flag: sum(flag in stripe.header.flags for stripe in stripes) for flag in Flag}
    return {
        "scene": scene.number,
        "apid": scene.apid,
        "width": scene.width,
        "lines": scene.reached,
        "lines_received": received,
        "end_seen": scene.lines is not None,
        "stripes": len(stripes),
        "bytes": size,
        "bps": 8 * size / values if values else None,
        "identities": [f"{identity:06x}" for identity in identities],
        "models": [model.name if model else None for model in models],
        "first_time": stripes[0].header.time,
        "last_time": stripes[-1].header.time,
        "stripes_flagged": {str(flag.name).lower(): n for flag, n in counts.items() if n},
    }
