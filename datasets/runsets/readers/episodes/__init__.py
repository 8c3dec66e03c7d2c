"""What kinds of recorded episodes share, whatever files they lie in.

A kind reads its arrays as `columns`, gives each a feature with `fields` or `image_fields`, and
gathers them into an `episode`. `examples` and `rlds` cut that into examples.
"""
