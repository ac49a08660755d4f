"""The sizes past which input is refused. They lie far above real use; docs/limits.md lists them."""

from dataclasses import dataclass

from .errors import DemitasseError, Place


@dataclass(frozen=True)
class Limit:
    """The largest amount of something that is accepted, with the usual remedy for having more."""

    most: int
    unit: str
    fix: str | None = None

    def check(
        self, amount: int, what: str, *, at: Place = None, field: str | None = None, or_more: bool = False
    ) -> None:
        """Refuse an amount past the limit. `what` has it, as in "this net". With `or_more`, counting stopped there."""
        if amount > self.most:
            found = f"{amount:,} {self.unit}" + " or more" * or_more
            expected = f"at most {self.most:,} {self.unit}, which is the limit"
            cause = f"{what} is too large"
            raise DemitasseError(cause, at=at, field=field, found=found, expected=expected, fix=self.fix)


TEXT_BYTES = Limit(2**26, "bytes", "name the .prototxt file, and keep the weights in a file of their own")
MESSAGE_BYTES = Limit(2**31 - 1, "bytes", "protobuf's binary format holds no more than 2 GB: use HDF5")
FILE_BYTES = Limit(2**32, "bytes", "convert the data to a database, which is not read whole")
NESTING = Limit(32, "levels")  # The schema itself nests six deep.
LAYERS = Limit(100_000, "layers")
AXES = Limit(32, "axes")  # As in Caffe.
BLOB_VALUES = Limit(2**40, "values", "check the sizes that lead to it")
IMAGE_PIXELS = Limit(2**27, "pixels", "shrink the image, or cut it into tiles")
