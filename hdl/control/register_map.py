"""The AXI4-Lite registers, described once for the hardware, the C header and the datasheet."""

from dataclasses import dataclass, replace
from typing import Literal

from codec.coding.bits import WORD_BYTES
from codec.encoder.tables import IDENTITY_BITS
from codec.packets.space_packet import FORMAT_VERSION
from codec.settings import MAX_PACKET_BYTES, MIN_PACKET_BYTES, Settings
from hdl.plan import Plan

ADDRESS_BITS = 8
MAGIC = int.from_bytes(b"RTCS")
IDLE_APID = 0x7FF  # Ground stations discard such packets.
_HOT_OFFSET = 0x80

# constant and status: read only. setting: read and write. counter: the same, and the core adds to
# it. events: write 1 to clear, unless the event recurs in that clock. command: write only.
Access = Literal["constant", "status", "setting", "counter", "events", "command"]


@dataclass(frozen=True)
class Field:
    name: str
    bits: int
    meaning: str
    reset: int = 0


@dataclass(frozen=True)
class Register:
    """Its fields follow one another from bit 0."""

    name: str
    offset: int
    access: Access
    fields: tuple[Field, ...]

    def shift(self, name: str) -> int:
        index = [field.name for field in self.fields].index(name)
        return sum(field.bits for field in self.fields[:index])

    def pack(self, **values: int) -> int:
        """The word with these fields set, and the others as they are after a reset."""
        values = {field.name: field.reset for field in self.fields} | values
        return sum(int(value) << self.shift(name) for name, value in values.items())

    def unpack(self, word: int) -> dict[str, int]:
        return {f.name: word >> self.shift(f.name) & (1 << f.bits) - 1 for f in self.fields}


EVENTS = {
    "done": "A scene's last packet has left.",
    "dropped": "A stripe was dropped for lack of room.",
    "framing": "A stripe had a short or long line.",
    "overrun": "Beats came faster than the core's rate, and some were lost.",
    "upset": "A table or setting failed its check. Packets carry UPSET while this is set.",
    "restart": "The datapath was reset to recover from an upset, and began a new scene.",
    "uploaded": "An upload passed its check, and serves from the next stripe on.",
    "refused": "An upload failed its check.",
}


def _flags(meanings: dict[str, str], reset: tuple[str, ...] = ()) -> list[Field]:
    return [Field(name, 1, meaning, int(name in reset)) for name, meaning in meanings.items()]


def _value(bits: int, meaning: str, reset: int = 0) -> list[Field]:
    return [Field("value", bits, meaning, reset)]


def register_map(plan: Plan) -> dict[str, Register]:
    """Offsets are the same in every core. The reset values are the plan's settings."""
    registers = _registers(plan)
    for name, values in _setting_fields(plan, plan.settings, plan.config.width).items():
        fields = (
            replace(f, reset=int(values.get(f.name, f.reset))) for f in registers[name].fields
        )
        registers[name] = replace(registers[name], fields=tuple(fields))
    return registers


def _registers(plan: Plan) -> dict[str, Register]:
    geometry, config = plan.geometry, plan.config
    build = [
        Field("format", 8, "The packets' format version.", FORMAT_VERSION),
        Field("lanes", 8, "Values in a beat.", config.lanes),
        Field("hot_elements", 8, "HOT registers.", config.hot_elements),
        Field("bil", 1, "The input is BIL, not BIP.", plan.bil),
        Field("never_stall", 1, "The input is never held back.", config.never_stall),
        Field("dense", 1, "The kernel is dense.", plan.dense),
        Field("coded", 1, "The latents are entropy-coded.", plan.coder.number),
    ]
    shape = [
        Field("width", 16, "The most pixels in a line.", config.width),
        Field("bands", 12, "Bands in a pixel.", geometry.bands),
        Field("lines", 4, "Lines in a stripe.", geometry.lines),
    ]
    control = {
        "enable": "Take lines. Clearing it ends the scene after the line in hand.",
        "counted": "Frame by WIDTH and SCENE_LINES, not by tlast and tuser.",
        "pilots": "Send pilot spectra. From the next stripe; between scenes if coded.",
        "repair": "Repair dead elements. At once.",
        "line_starts": "tuser[0] starts each line. Ignore tlast, tuser[1] and COUNTED.",
    }
    commands = {
        "flush": "End the scene at the input's next gap.",
        "upload": "Begin an upload. Wait for LOADER_BUSY to fall, then write the image to UPLOAD.",
        "commit": "Check the upload. It raises UPLOADED or REFUSED.",
        "read_active": "Begin reading back the tables in use.",
        "read_spare": "Begin reading back an upload that is not yet committed.",
    }
    status = {
        "scene_open": "A scene has begun and not ended.",
        "busy": "Stripes or packets are still in the core.",
        "loader_busy": "UPLOAD or READ_BACK is not ready.",
        "no_model": "A dense core's upload is unfinished or was refused, so it codes no stripes.",
    }
    sizes = f"{MIN_PACKET_BYTES} to {MAX_PACKET_BYTES}"
    rows: list[tuple[str, Access, list[Field]]] = [
        ("magic", "constant", _value(32, "The letters RTCS.", MAGIC)),
        ("build", "constant", build),
        ("identity", "status", _value(IDENTITY_BITS, "The identity of the model in use.")),
        ("geometry", "constant", shape),
        ("control", "setting", _flags(control, reset=("enable",))),
        ("command", "command", _flags(commands)),
        ("status", "status", _flags(status)),
        ("events", "events", _flags(EVENTS)),
        (
            "interrupts",
            "setting",
            _flags({name: f"Raise irq on {name.upper()}." for name in EVENTS}),
        ),
        ("width", "setting", _value(14, "Pixels in a line, from the next scene.")),
        ("scene_lines", "setting", _value(20, "Lines in the next scene, or 0 for any number.")),
        ("apid", "setting", _value(11, "The packets' APID, from the next stripe. Not 2047.")),
        (
            "packet_bytes",
            "setting",
            _value(17, f"The largest packet, {sizes}, from the next stripe."),
        ),
        ("saturation", "setting", _value(16, "Counts from this up are flagged. At once.")),
        ("scene", "counter", _value(8, "The next scene's number.")),
        ("sequence", "counter", _value(14, "The next packet's sequence count.")),
        ("stripes", "counter", _value(32, "Stripes sent.")),
        ("dropped", "counter", _value(32, "Stripes dropped.")),
        ("misframed", "counter", _value(32, "Stripes with a short or long line.")),
        ("upload", "command", _value(32, "The image's next four bytes, little-endian.")),
        ("read_back", "status", _value(32, "The image's next four bytes. Reading moves on.")),
    ]
    rows += [(name, "setting", _value(*field)) for name, field in plan.coder.registers.items()]
    registers = [
        Register(name, WORD_BYTES * index, access, tuple(fields))
        for index, (name, access, fields) in enumerate(rows)
    ]
    hot = (
        Field("pixel", 13, "A hot element's pixel."),
        Field("band", 9, "Its band."),
        Field("enable", 1, "Replace it by the mean of its neighbours. At once."),
    )
    for index in range(config.hot_elements):
        registers.append(Register(f"hot{index}", _HOT_OFFSET + WORD_BYTES * index, "setting", hot))
    return {register.name: register for register in registers}


def _setting_fields(plan: Plan, settings: Settings, width: int) -> dict[str, dict[str, int]]:
    """By register, and then by field."""
    values = {
        "width": width,
        "apid": settings.apid,
        "packet_bytes": settings.max_packet_bytes,
        "saturation": settings.saturation or plan.geometry.count_range[1],
        "scene": settings.scene,
        "sequence": settings.sequence,
    }
    values |= {name: getattr(settings, name) for name in plan.coder.registers}
    fields = {name: {"value": value} for name, value in values.items()}
    fields["control"] = {"pilots": settings.pilots, "repair": settings.repair}
    for index in range(len(plan.settings.hot_elements)):
        fields[f"hot{index}"] = {"enable": 0}
    for index, (pixel, band) in enumerate(settings.hot_elements):
        fields[f"hot{index}"] = {"pixel": pixel, "band": band, "enable": 1}
    return fields


def setting_writes(plan: Plan, settings: Settings, width: int) -> dict[str, int]:
    """The word for each register that makes a core follow these settings."""
    plan.check_room(settings)
    registers, fields = register_map(plan), _setting_fields(plan, settings, width)
    return {name: registers[name].pack(**values) for name, values in fields.items()}
