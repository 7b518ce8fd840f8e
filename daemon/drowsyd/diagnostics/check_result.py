"""The result of one diagnostic or commissioning check."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

# In order of increasing severity. "todo" means that the check needs an action by the installer.
Verdict = Literal["skip", "ok", "warn", "todo", "fail"]


@dataclass(frozen=True)
class CheckResult:
    """The field names are public: `doctor --json` and the bundle contain them."""

    check: str
    result: Verdict
    detail: str
    fix: str = ""


def get_worst_verdict(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=get_args(Verdict).index)
