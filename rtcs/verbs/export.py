from argparse import ArgumentParser, Namespace
from typing import Any


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a file or a packaged name")
    parser.add_argument("-o", "--output", required=True, metavar="DIR")
    parser.add_argument(
        "--width", type=int, default=256, help="of the QONNX graph (default: %(default)s)"
    )


def run(args: Namespace) -> dict[str, Any]:
    from codec.model.file import load_model

    model = load_model(args.model)

    from rtcs.api.exporting import export

    return {"files": export(model, args.output, width=args.width)}


def describe(result: dict[str, Any]) -> str:
    return "\n".join(f"wrote {file}" for file in result["files"])
