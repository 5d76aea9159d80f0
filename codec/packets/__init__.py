"""The stream format: space packets, and the parts of their payloads."""

from codec.packets.space_packet import Flag, StripeHeader, make_packets, read_packet, split_packets

__all__ = ["Flag", "StripeHeader", "make_packets", "read_packet", "split_packets"]
