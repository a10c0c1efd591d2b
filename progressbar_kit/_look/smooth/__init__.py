"""The look of `SmoothRenderer`, which terminals and notebooks share.

`fields` words each figure, `values` chooses the metrics, and `rows` puts fields into lines. With
those, `block` lays out the open bars, helped by `training` for a run with epochs and by `columns`
for several bars. `table` (with `grid`) and `lasting` make the lines that stay above the block.
"""
