"""Types of option values."""

import math
from typing import Any

import click


class Count(click.ParamType[int]):
    """Unlike click's own range, it keeps its bounds out of the help."""

    name = "integer"

    def __init__(self, least: int, most: int | None = None) -> None:
        self._range = click.IntRange(least, most)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        count: int = self._range.convert(value, param, ctx)
        return count


class Seconds(click.ParamType[float]):
    name = "seconds"

    def __init__(self, most: float, *, may_be_zero: bool = False) -> None:
        self._range = click.FloatRange(0, most, min_open=not may_be_zero)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        seconds: float = self._range.convert(value, param, ctx)
        if math.isnan(seconds):
            self.fail("nan is not a number of seconds", param, ctx)
        return seconds
