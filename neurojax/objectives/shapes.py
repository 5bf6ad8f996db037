"""The types in the losses' signatures. `n` is the batch."""

from jaxtyping import Array, Float, Int

Scalar = Float[Array, ""]
Number = float | Scalar  # a setting, which may be traced
Codes = Float[Array, "n d"]
Images = Float[Array, "n ..."]
Ids = Int[Array, " n"]  # of classes, strata or people; -1 is unknown
Weights = Float[Array, " n"] | None  # of rows; None is equal weights
Axis = str | tuple[str, ...] | None  # the rows' axis in a pmap or shard_map; None outside one
Mask = Array | None  # broadcasts against the images; None keeps every voxel
