"""How a quantised matrix is stored. Saved files hold this form, so it never changes.

A row is cut into blocks, of which the last is padded with zeros. An element is its block's scale
times a small integer. The *codes* of a block are those integers as 32 int8, or else 16 uint8, where
byte j holds 8 more than element j in its low half, and 8 more than element j + 16 in its high half.
"""

from lanewise.ir.dtypes import int8, uint8

BLOCK = 32
BITS = {int8: 8, uint8: 4}  # of an element, by the dtype of the codes
NIBBLE_ZERO = 8
