"""Lattice ECP5 primitives with their internal registers, which Yosys does not infer."""

from collections.abc import Sequence
from typing import Any

from amaranth.hdl import Cat, ClockSignal, Const, Instance, Value

# Bits in a row, and rows, of each shape that one block RAM can take.
BLOCK_SHAPES = {36: 512, 18: 1024, 9: 2048, 4: 4096, 2: 8192, 1: 16384}
BYTE_BITS = 9
_ADDRESS_BITS = 14


def _pins(prefix: str, value: Any, count: int) -> dict[str, Value]:
    """One pin for each bit, extended by sign or zeros."""
    value = Value.cast(value)
    fill = value[-1] if value.shape().signed else Const(0, 1)
    return {f"{prefix}{bit}": value[bit] if bit < len(value) else fill for bit in range(count)}


def multiplier(a: Value, b: Value, product: Value) -> Instance:
    """Signed, with its input, pipeline and output registers: three clocks."""
    stages = ("INPUTA", "INPUTB", "PIPELINE", "OUTPUT")
    return Instance(
        "MULT18X18D",
        **{f"p_REG_{stage}_CLK": "CLK0" for stage in stages},
        **_pins("i_A", a, 18),
        **_pins("i_B", b, 18),
        **_pins("i_C", 0, 18),
        **_pins("o_P", product, len(product)),
        i_CLK0=ClockSignal(),
        **{f"i_{pin}": Const(1, 1) for pin in ("CE0", "SIGNEDA", "SIGNEDB")},
        **{f"i_{pin}": Const(0, 1) for pin in ("RST0", "SOURCEA", "SOURCEB")},
    )


def block_contents(mode: int, rows: Sequence[int]) -> dict[str, str]:
    """INITVAL parameters. Each holds 16 words of 18 bits, 20 bits apart.

    They are strings of 80 hex digits, since Lattice's model loads X from a number.
    """
    if mode < BYTE_BITS and any(rows):
        raise ValueError(f"a block of {mode}-bit rows starts as zeros")
    bits = sum(row << mode * index for index, row in enumerate(rows))
    contents = {}
    for index in range(64):
        words = [bits >> 18 * (16 * index + word) & 0x3FFFF for word in range(16)]
        if any(words):
            digits = "".join(f"{word:05X}" for word in reversed(words))
            contents[f"INITVAL_{index:02X}"] = f"0x{digits}"
    return contents


def block_ram(
    mode: int,
    rows: Sequence[int],
    *,
    write_address: Value,
    write_data: Value,
    write_bytes: Value,
    unlocked: Value,
    read_address: Value,
    read_data: Value,
) -> Instance:
    """Port A writes and port B reads, through its output register: two clocks."""
    unused = _ADDRESS_BITS - (BLOCK_SHAPES[mode] - 1).bit_length()
    by_byte = mode > BYTE_BITS
    low = Cat(write_bytes if by_byte else Const(0, 0), Const(0, unused))[:unused]
    if mode == 36:
        outputs = _pins("o_DOA", read_data[:18], len(read_data[:18]))
        outputs |= _pins("o_DOB", read_data[18:], len(read_data[18:]))
    else:
        outputs = _pins("o_DOB", read_data, len(read_data))
    high = ("CEB", "OCEA", "OCEB")
    grounded = ("WEB", "RSTA", "RSTB", "CSA0", "CSA1", "CSA2", "CSB0", "CSB1", "CSB2")
    return Instance(
        "DP16KD",
        **{f"p_{name}": text for name, text in block_contents(mode, rows).items()},
        p_DATA_WIDTH_A=mode,
        p_DATA_WIDTH_B=mode,
        p_REGMODE_A="OUTREG",
        p_REGMODE_B="OUTREG",
        i_CLKA=ClockSignal(),
        i_CLKB=ClockSignal(),
        i_CEA=unlocked[0],
        i_WEA=unlocked[1] if by_byte else write_bytes[0] & unlocked[1],
        **_pins("i_ADA", Cat(low, write_address), _ADDRESS_BITS),
        **_pins("i_ADB", Cat(Const(0, unused), read_address), _ADDRESS_BITS),
        **_pins("i_DIA", write_data[:18], 18),
        **_pins("i_DIB", write_data[18:], 18),
        **outputs,
        **{f"i_{pin}": Const(1, 1) for pin in high},
        **{f"i_{pin}": Const(0, 1) for pin in grounded},
    )
