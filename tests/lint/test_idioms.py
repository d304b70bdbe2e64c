import re

import pytest
from lint.examples import CASES, IDIOMS, findings

from leakguard.catalogue import rule


@pytest.mark.parametrize("example", IDIOMS, ids=lambda example: example.name)
def test_an_idiom_gives_just_the_marked_findings(example):
    assert {(f.span.row, f.code) for f in findings(example.code)} == example.expected


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_script_leaks_in_just_the_marked_families(case):
    expected = set(re.findall(r"# leak: (\w+)", case.code))
    assert {rule(finding.code).family for finding in findings(case.code)} == expected
