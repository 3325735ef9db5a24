"""An evaluation's trials, paired as before and after."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from django.utils.translation import gettext_lazy as _

from chat.runs.usage import UsageTotals
from tooladmin.checks.assertions import REASONS
from tooladmin.models.checks import Evaluation, Trial

# In display order, most important first.
OUTCOME_LABELS = {
    "broken": _("Broken"),
    "fixed": _("Fixed"),
    "failed": _("Fails"),
    "error": _("No verdict"),
    "passed": _("Passes"),
    "pending": _("Waiting"),
}
VERDICT_TRANSITIONS = {("passed", "failed"): "broken", ("failed", "passed"): "fixed"}
SUMMARY_COLUMNS = (
    "id",
    "of_check_id",
    "check_number",
    "changed",
    "verdict",
    "provider_id",
    "input_tokens",
    "output_tokens",
    "cost",
    "currency",
)


@dataclass(frozen=True, slots=True)
class VariantSummary:
    passed: int
    usage: UsageTotals


@dataclass(frozen=True, slots=True)
class Comparison:
    outcome: str
    trials: list[Trial]  # before, then after if there is a change

    @property
    def label(self) -> Any:
        return OUTCOME_LABELS[self.outcome]

    @property
    def last_trial(self) -> Trial:
        return self.trials[-1]

    @property
    def name(self) -> str:
        return str(self.last_trial.of_check or _("Deleted check"))


class EvaluationResults:
    """Totals use only `SUMMARY_COLUMNS`. The trials' large columns are loaded one page at a time."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self.rows = list(evaluation.trials.order_by("pk").values_list(*SUMMARY_COLUMNS, named=True))
        self.pairs: defaultdict[int, list[Any]] = defaultdict(list)
        for row in self.rows:
            self.pairs[row.check_number].append(row)
        self.outcomes = {check_id: _get_outcome(pair) for check_id, pair in self.pairs.items()}
        self.counts = Counter(self.outcomes.values())
        self.verdicts = Counter(row.verdict for row in self.rows)

    @property
    def done_count(self) -> int:
        return len(self.rows) - self.verdicts[Trial.Verdict.PENDING]

    @property
    def can_resume(self) -> bool:
        resumable_verdicts = (Trial.Verdict.PENDING, Trial.Verdict.ERROR)
        has_resumable_trial = any(row.of_check_id and row.verdict in resumable_verdicts for row in self.rows)
        return has_resumable_trial and self.evaluation.state != Evaluation.State.RUNNING

    @cached_property
    def variants(self) -> list[VariantSummary]:
        return [
            VariantSummary(sum(row.verdict == Trial.Verdict.PASSED for row in rows), UsageTotals.from_rows(rows))
            for rows in zip(*self.pairs.values(), strict=True)
        ]

    @property
    def usage(self) -> UsageTotals:
        return UsageTotals.from_rows(self.rows)

    @cached_property
    def check_ids(self) -> list[int]:
        order = list(OUTCOME_LABELS)
        return sorted(self.outcomes, key=lambda check_id: order.index(self.outcomes[check_id]))

    def load_comparisons(self, check_ids: list[int]) -> list[Comparison]:
        trial_ids = [row.id for check_id in check_ids for row in self.pairs[check_id]]
        trials = Trial.objects.select_related("of_check").in_bulk(trial_ids)
        pairs = ([trials[row.id] for row in self.pairs[check_id]] for check_id in check_ids)
        return [Comparison(_get_outcome(pair), pair) for pair in pairs]


def format_reason(trial: Trial) -> str:
    return f"{REASONS.get(trial.reason, '')} {trial.detail}".strip()


def _get_outcome(pair: list[Any]) -> str:
    before, after = pair[0].verdict, pair[-1].verdict
    return "pending" if Trial.Verdict.PENDING in (before, after) else VERDICT_TRANSITIONS.get((before, after), after)
