"""One module a verb: `add_arguments(parser)`, `run(args) -> dict` and `describe(result) -> str`.

They import what is heavy inside `run`, so that help comes at once.
"""
