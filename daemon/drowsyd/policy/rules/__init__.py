"""The table of rules. Each is one file, and the policy runs them in this order."""

from drowsyd.policy.rules.base import Rule
from drowsyd.policy.rules.distraction import DistractionRule
from drowsyd.policy.rules.faults import FaultRule
from drowsyd.policy.rules.two_class import TwoClassRule
from drowsyd.policy.rules.visibility import DriverVisibilityRule, EyeVisibilityRule
from drowsyd.policy.rules.yawn import YawnRule

RULE_TYPES: list[type[Rule]] = [
    DistractionRule,
    YawnRule,
    TwoClassRule,
    DriverVisibilityRule,
    EyeVisibilityRule,
    FaultRule,
]
