"""Packets that software adds under the next APID: scene metadata, and where values were nodata.

The metadata is zlib-compressed JSON of the fields in which the scene differs from its model. A
stripe with nodata is preceded by its mask: zlib-compressed bits, in the order line, band, pixel.
Each has its stripe's header, with that stripe's fingerprint in place of the time stamp.
"""

from codec.packets.space_packet import Flag

# The flags that tell the two kinds apart.
METADATA = Flag(0)
MASK = Flag.NOTES
