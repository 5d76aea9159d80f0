from hdl.build import add_arguments, describe, run

__all__ = ["add_arguments", "describe", "run"]
