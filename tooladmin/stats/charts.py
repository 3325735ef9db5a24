"""Renders charts as SVG. Positions are percentages, so a chart scales to any width and its text does not."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from xml.etree.ElementTree import Element, SubElement, tostring

from django.utils import formats
from django.utils.safestring import SafeString, mark_safe

from tooladmin.stats.metrics import NO_VALUE

MAX_DATE_LABELS = 4


@dataclass(frozen=True, slots=True)
class Series:
    name: str
    values: Sequence[float | None]
    css_class: str  # a class of stats.css


@dataclass(frozen=True, slots=True)
class Chart:
    """Stacked bars, or lines. Each column has a tooltip and is a link."""

    title: str
    labels: list[str]
    urls: list[str]
    series: list[Series]
    format_value: Callable[[float], str]
    is_line_chart: bool = False
    has_integer_values: bool = False

    @property
    def has_legend(self) -> bool:
        return [series.name for series in self.series] != [self.title]

    @property
    def svg(self) -> SafeString:
        columns = [
            [value or 0 for value in column] for column in zip(*(series.values for series in self.series), strict=True)
        ]
        step = _round_step(max(map(max if self.is_line_chart else sum, columns)) / 4, self.has_integer_values)
        ticks = [step * index for index in range(5)]
        svg = Element("svg", {"class": "plot", "role": "group", "aria-label": self.title})
        self._draw_axes(svg, ticks)
        self._draw_columns(svg, axis_max=ticks[-1])
        if self.is_line_chart:
            for series in self.series:
                self._draw_line(svg, series, axis_max=ticks[-1])
        return mark_safe(tostring(svg, encoding="unicode"))

    def _draw_axes(self, svg: Element, ticks: list[float]) -> None:
        axes = SubElement(svg, "g", {"class": "axes"})
        for tick in ticks:
            y = _format_percent(1 - tick / ticks[-1])
            SubElement(axes, "line", x1="0", x2="100%", y1=y, y2=y)
            SubElement(axes, "text", {"class": "value"}, x="-8", y=y).text = self._format_tick(tick)
        label_interval = math.ceil(len(self.labels) / MAX_DATE_LABELS)
        for index in range(label_interval // 2, len(self.labels), label_interval):
            SubElement(axes, "text", x=self._format_x(index + 0.5), y="100%", dy="18").text = self.labels[index]

    def _format_tick(self, tick: float) -> str:
        zero_fraction = re.escape(formats.get_format("DECIMAL_SEPARATOR")) + r"0+(?!\d)"
        return re.sub(zero_fraction, "", self.format_value(tick)) if tick else "0"

    def _draw_columns(self, svg: Element, axis_max: float) -> None:
        for index, (label, url) in enumerate(zip(self.labels, self.urls, strict=True)):
            values = [series.values[index] for series in self.series]
            if not any(values):
                continue
            # Keyboards and screen readers get the same links from the table.
            column = SubElement(svg, "a", href=url, tabindex="-1")
            lines = [
                f"{series.name}: {NO_VALUE if value is None else self.format_value(value)}"
                for series, value in zip(self.series, values, strict=True)
            ]
            SubElement(column, "title").text = "\n".join([label, *lines])
            SubElement(
                column, "rect", {"class": "column"}, x=self._format_x(index), width=self._format_x(1), height="100%"
            )
            if not self.is_line_chart:
                self._draw_bar(column, index, axis_max)

    def _draw_bar(self, column: Element, index: int, axis_max: float) -> None:
        width, bar_top = min(0.72, len(self.labels) / 12), 1.0
        horizontal_attributes = {"x": self._format_x(index + (1 - width) / 2), "width": self._format_x(width)}
        for series in self.series:
            if height := (series.values[index] or 0) / axis_max:
                bar_top -= height
                SubElement(
                    column,
                    "rect",
                    horizontal_attributes | {"class": series.css_class},
                    y=_format_percent(bar_top),
                    height=_format_percent(height),
                )

    def _draw_line(self, svg: Element, series: Series, axis_max: float) -> None:
        line = SubElement(svg, "g", {"class": f"line {series.css_class}"})
        points = [
            None if value is None else (self._format_x(index + 0.5), _format_percent(1 - value / axis_max))
            for index, value in enumerate(series.values)
        ]
        for (previous_point, point), (_point, next_point) in pairwise(pairwise([None, *points, None])):
            if point and next_point:
                SubElement(line, "line", x1=point[0], y1=point[1], x2=next_point[0], y2=next_point[1])
            elif point and not previous_point:
                SubElement(line, "circle", cx=point[0], cy=point[1], r="2")

    def _format_x(self, columns: float) -> str:
        return _format_percent(columns / len(self.labels))


def _format_percent(ratio: float) -> str:
    return f"{ratio * 100:.2f}%"


def _round_step(min_step: float, is_integer: bool) -> float:
    if not min_step or (is_integer and min_step < 1):
        return 1 if is_integer else 0.25
    power = 10 ** math.floor(math.log10(min_step))
    steps = (round(multiplier * power, 12) for multiplier in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10))
    return next(step for step in steps if step >= min_step * 0.999999 and (not is_integer or step == int(step)))
