"""Builds the charts' series from statistics rows."""

from collections.abc import Sequence

from django.utils import formats, timezone
from django.utils.translation import gettext as _

from tooladmin.stats.charts import Chart, Series
from tooladmin.stats.entities import StatsEntity
from tooladmin.stats.metrics import METRICS, StatsRow, format_money
from tooladmin.stats.periods import Granularity, Period

SERIES_CLASSES = ["series-1", "series-2", "series-3", "series-4"]
OTHERS_CLASS = "series-5"


def format_column_labels(period: Period) -> list[str]:
    pattern = {Granularity.HOUR: "D H:i", Granularity.MONTH: _("M Y")}.get(period.step, _("M j"))
    return [formats.date_format(timezone.localtime(column.start), pattern) for column in period.split_into_columns()]


def build_usage_charts(usage: StatsRow, models: list[StatsRow], activity_metrics: Sequence[str]) -> list[Chart]:
    """`activity_metrics` names a total and its failure count. Costs are split by model if `models` is not empty."""
    labels = format_column_labels(usage.period)

    def build_chart(title: str, linked_metric: str, css_classes: dict[str, str], is_line_chart: bool = False) -> Chart:
        series = [
            Series(str(METRICS[name].label), _get_metric_values(usage, name), css_class)
            for name, css_class in css_classes.items()
        ]
        urls = [column.build_metric_url(linked_metric) for column in usage.parts]
        return Chart(
            title,
            labels,
            urls,
            series,
            METRICS[linked_metric].format_value,
            is_line_chart,
            has_integer_values=not linked_metric.endswith("rate"),
        )

    def build_single_metric_chart(name: str, css_class: str, is_line_chart: bool = False) -> Chart:
        return build_chart(str(METRICS[name].label), name, {name: css_class}, is_line_chart)

    total_metric, failure_metric = activity_metrics
    return [
        build_single_metric_chart(total_metric, SERIES_CLASSES[0]),
        build_single_metric_chart(failure_metric, "series-bad"),
        build_chart(
            _("Time to first text"),
            "p50_ms",
            {"p50_ms": SERIES_CLASSES[0], "p95_ms": SERIES_CLASSES[2]},
            is_line_chart=True,
        ),
        build_chart(_("Tokens"), "tokens", {"input_tokens": SERIES_CLASSES[0], "output_tokens": SERIES_CLASSES[1]}),
        build_single_metric_chart("cache_hit_rate", SERIES_CLASSES[1], is_line_chart=True),
        *(_build_cost_chart(usage, models, unit, labels) for unit in sorted(usage.stats.costs)),
    ]


def build_error_rate_chart(models: list[StatsRow]) -> Chart | None:
    """Chart the models with the most requests, among those that called tools."""
    if not (calling_models := [model for model in models if model.stats.tool_requests]):
        return None
    name, first_model = "tool_call_error_rate", calling_models[0]
    series = [
        Series(_format_model_name(model), _get_metric_values(model, name), css_class)
        for model, css_class in zip(calling_models, [*SERIES_CLASSES, OTHERS_CLASS], strict=False)
    ]
    urls = [
        StatsRow(StatsEntity(), column.stats, column.period, column.providers).build_metric_url(name)
        for column in first_model.parts
    ]
    title = (
        str(METRICS[name].label)
        if len(series) == len(calling_models)
        else _("Tool Call Error Rate of the busiest models")
    )
    return Chart(
        title, format_column_labels(first_model.period), urls, series, METRICS[name].format_value, is_line_chart=True
    )


def _build_cost_chart(usage: StatsRow, models: list[StatsRow], unit: str, labels: list[str]) -> Chart:
    def sum_costs(rows: list[StatsRow]) -> list[float]:
        columns = zip(*(row.parts for row in rows), strict=True)
        return [float(sum(part.stats.costs.get(unit, 0) for part in parts)) for parts in columns]

    models_by_cost = sorted((row for row in models if unit in row.stats.costs), key=lambda row: -row.stats.costs[unit])
    series = [
        Series(_format_model_name(row), sum_costs([row]), css_class)
        for row, css_class in zip(models_by_cost, SERIES_CLASSES, strict=False)
    ]
    if other_models := models_by_cost[len(SERIES_CLASSES) :]:
        series.append(Series(_("Other models"), sum_costs(other_models), OTHERS_CLASS))
    unit_entity = usage.providers.get_unit_entity(unit)
    title = _("Cost in %(unit)s") % {"unit": unit_entity.name}
    urls = [column.build_url(kind="requests", **unit_entity.filters) for column in usage.parts]
    return Chart(title, labels, urls, series or [Series(title, sum_costs([usage]), SERIES_CLASSES[0])], format_money)


def _get_metric_values(row: StatsRow, name: str) -> list[float | None]:
    return [getattr(column.stats, name) for column in row.parts]


def _format_model_name(model: StatsRow) -> str:
    return f"{model.entity.name} · {model.entity.detail}"
