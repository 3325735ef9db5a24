from argparse import ArgumentParser
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management.base import BaseCommand, CommandError
from rest_framework import serializers

from chat.core import http_client
from chat.models import Assistant, Provider, Tool
from tooladmin.checks import execution
from tooladmin.checks.results import EvaluationResults, format_reason
from tooladmin.checks.serializers import validate_and_create_evaluation
from tooladmin.common import versions
from tooladmin.common.errors import format_errors
from tooladmin.models.checks import Evaluation
from tooladmin.templatetags.review import format_costs

EXIT_FAILED, EXIT_NO_VERDICT = 1, 2
OPTION_DEPENDENCIES = {"draft": "assistant", "model": "provider", "provider": "model"}


class Command(BaseCommand):
    help = (
        "Runs the checks on what is published and, if a change is named, on that change too. No tool is called. "
        "Exits with 1 if a check fails (after the change, if there is one), and with 2 if there is no verdict."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--assistant", metavar="NAME", help="only this assistant's checks")
        parser.add_argument("--check", type=int, action="append", default=[], metavar="ID", help="only these checks")
        parser.add_argument("--draft", action="store_true", help="try the newest version of --assistant")
        parser.add_argument("--tool", metavar="NAME", help="try the newest version of this tool")
        parser.add_argument("--provider", metavar="NAME", help="the provider of --model")
        parser.add_argument("--model", help="try this model")

    def handle(self, *args: Any, **options: Any) -> None:
        try:
            evaluation = validate_and_create_evaluation(None, self._build_payload(options))
        except (ValidationError, serializers.ValidationError) as error:
            errors = format_errors(serializers.as_serializer_error(error))
            raise CommandError(" ".join(errors), returncode=EXIT_NO_VERDICT) from None
        self.stdout.write(f"Evaluation {evaluation}: {', '.join(evaluation.changes) or 'what is published'}")
        self.stdout.flush()
        http_client.run_blocking(execution.run_evaluation(evaluation))
        results = EvaluationResults(Evaluation.objects.get(pk=evaluation.pk))
        self._print_results(results)
        if failed_count := results.counts["broken"] + results.counts["failed"]:
            raise CommandError(f"{failed_count} of {len(results.outcomes)} checks failed.", returncode=EXIT_FAILED)
        if no_verdict_count := results.counts["error"] + results.counts["pending"]:
            raise CommandError(
                f"{no_verdict_count} of {len(results.outcomes)} checks have no verdict.", returncode=EXIT_NO_VERDICT
            )

    def _build_payload(self, options: dict[str, Any]) -> dict[str, Any]:
        for option, required_option in OPTION_DEPENDENCIES.items():
            if options[option] and not options[required_option]:
                raise ValidationError(f"--{option} needs --{required_option}.")
        models = {"assistant": Assistant, "tool": Tool, "provider": Provider}
        rows = {kind: _get_by_name(model, options[kind]) for kind, model in models.items() if options[kind]}
        payload = {kind: row.pk for kind, row in rows.items()} | {"checks": options["check"]}
        if options["model"]:
            payload["model"] = options["model"]
        if options["draft"]:
            payload["assistant_version"] = versions.get_latest_version(rows["assistant"]).number
        return payload

    def _print_results(self, results: EvaluationResults) -> None:
        for comparison in results.load_comparisons(results.check_ids):
            change = (
                " -> ".join(trial.verdict for trial in comparison.trials).ljust(19)
                if len(comparison.trials) > 1
                else ""
            )
            trial = comparison.last_trial
            line = f"{comparison.outcome:8} {change}#{trial.check_number} {comparison.name}  {format_reason(trial)}"
            # The line holds untrusted text, whose control characters a terminal would interpret.
            self.stdout.write("".join(character if character.isprintable() else " " for character in line).rstrip())
        passed = " -> ".join(f"{variant.passed}/{len(results.outcomes)}" for variant in results.variants)
        usage = results.usage
        tokens = f"{usage.input_tokens} tokens in, {usage.output_tokens} out"
        self.stdout.write(f"Passed: {passed}. {tokens}. Cost: {format_costs(usage) or 'unknown'}.")


def _get_by_name(model: Any, name: str) -> Any:
    if not (row := model.objects.filter(name=name, retired_at=None).first()):
        raise ValidationError(f"There is no {model._meta.model_name} named {name!r}.")
    return row
