"""The types that a profile's tables are made of."""

from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator, BaseModel, ConfigDict, Field


def ordered(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is [lowest, highest]")
    return bounds


Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Range = Annotated[tuple[float, float], AfterValidator(ordered)]
AmountRange = Annotated[tuple[Amount, Amount], AfterValidator(ordered)]
ShareRange = Annotated[tuple[Share, Share], AfterValidator(ordered)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def record(self) -> Any:
        """The numbers and ranges as a NumPy record, which compiled code reads by name."""
        numbers = {name: value for name, value in self if isinstance(value, float | tuple)}
        dtype = [(name, float, np.shape(value)) for name, value in numbers.items()]
        return np.array([tuple(numbers.values())], dtype)[0]
