"""What a table holds. All of it is public: it comes from a codebook, never from the rows."""

import pydantic

from tff_health.strict import Strict


class Feature(Strict):
    """A number within `range`, or one of `categories`."""

    range: tuple[float, float] | None = None  # a value outside it is an error
    usual: tuple[float, float] | None = None  # where nearly all values lie; defaults to `range`
    categories: tuple[str, ...] | None = None
    per_visit: bool = False
    required: bool = False  # no cell may be empty
    optional: bool = False  # the whole column may be absent

    column: str | None = None  # its name in the file, where that differs
    missing: tuple[str, ...] = ()  # codes that stand for an empty cell
    recode: dict[str, str] = {}
    scale: float = 1.0  # the file's value times `scale` is in `unit`

    title: str | None = None
    unit: str | None = None
    group: str | None = None

    @pydantic.model_validator(mode="after")
    def _is_number_or_category(self) -> "Feature":
        if (self.range is None) == (self.categories is None):
            raise ValueError("give either `range` or `categories`")
        if any(low >= high for low, high in filter(None, (self.range, self.usual))):
            raise ValueError("a range is [low, high], with low below high")
        return self


class Schema(Strict):
    """The columns of a file."""

    public: bool = False
    id: str | None = None
    site: str | None = None
    time: str | None = None
    max_visits: pydantic.PositiveInt | None = None
    label: str | None = None
    classes: tuple[str, ...] = ()
    features: dict[str, Feature] = {}
