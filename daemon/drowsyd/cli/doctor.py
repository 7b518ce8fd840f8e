"""drowsyd doctor"""

import json
import sys
from argparse import Namespace
from collections.abc import Iterable
from dataclasses import asdict

from drowsyd.config.schema import Config
from drowsyd.core.status import Status
from drowsyd.diagnostics import board_checks
from drowsyd.diagnostics.bundle import validate_bundle_path, write_bundle
from drowsyd.diagnostics.check_result import CheckResult
from drowsyd.diagnostics.doctor import DiagnosticRun
from drowsyd.protocol.errors import ConfigError


def _print_results(results: Iterable[CheckResult], as_json: bool) -> list[CheckResult]:
    printed_results = []
    for result in results:
        line = f"{result.result.upper():5} {result.check:14} {result.detail}"
        if result.fix:
            line += f"\n{'':21}fix: {result.fix}"
        print(json.dumps(asdict(result)) if as_json else line, flush=True)
        printed_results.append(result)
    return printed_results


def _save_bundle(
    arguments: Namespace, config: Config | None, status: Status | None, results: list[CheckResult]
) -> None:
    write_bundle(arguments.bundle, arguments.config, config, status, results)
    print(f"Wrote {arguments.bundle}. It contains no image or password.", file=sys.stderr)


def main(arguments: Namespace, config: Config) -> int:
    if arguments.bundle:
        validate_bundle_path(arguments.bundle)
    diagnostic_run = DiagnosticRun(config)
    results = _print_results(diagnostic_run.run_checks(), arguments.json)
    if arguments.bundle:
        _save_bundle(arguments, config, diagnostic_run.status, results)
    return int(any(result.result == "fail" for result in results))


def write_bundle_without_config(arguments: Namespace, error: ConfigError) -> int:
    """Write a bundle with `error` and the board checks, which need no configuration."""
    validate_bundle_path(arguments.bundle)
    config_result = CheckResult(
        "configuration", "fail", str(error), "correct this, then run doctor again"
    )
    results = _print_results(
        [config_result, board_checks.check_temperature(), board_checks.check_power_supply()],
        arguments.json,
    )
    _save_bundle(arguments, None, None, results)
    return error.exit_status
