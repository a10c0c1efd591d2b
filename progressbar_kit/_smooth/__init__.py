"""The look of `SmoothRenderer`, which terminals and notebooks share.

`fields` words each figure, and `rows` puts fields into lines. With those, `block` lays out one
bar, `columns` lays out several, and `lasting` makes the lines that stay above the block.
"""
