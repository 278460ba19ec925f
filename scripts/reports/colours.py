from ..colours import COLOURS, colours, hex_colours

__all__ = ["COLOURS", "colours", "hex_colours"]
