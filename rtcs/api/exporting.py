"""Handing a model to other tools, and to a core in orbit."""

from pathlib import Path

from codec.errors import check_range
from codec.geometry import MAX_WIDTH
from codec.model.file import ModelSource, load_model
from codec.output import PathLike, whole_folder
from hdl.upload import upload_image
from quant.export import write_decoder, write_exact_encoder, write_qonnx_encoder


def export(model: ModelSource, folder: PathLike, *, width: int = 256) -> list[Path]:
    """Write the encoder as QONNX and ONNX, the decoder as ONNX, and the core's upload image.

    `width` is for the QONNX graph alone; the others take any.
    """
    check_range("width", width, 1, MAX_WIDTH)
    loaded = load_model(model)
    with whole_folder(folder, inputs=loaded.files) as draft:
        write_qonnx_encoder(loaded.encoder, draft / "encoder.qonnx.onnx", width)
        write_exact_encoder(loaded.encoder, draft / "encoder.onnx")
        write_decoder(loaded, draft / "decoder.onnx")
        (draft / "upload.bin").write_bytes(upload_image(loaded.encoder))
        return sorted(Path(folder, file.name) for file in draft.iterdir())
