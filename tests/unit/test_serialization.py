import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from everdict.core.errors import LimitExceededError
from everdict.core.limits import LIMITS
from everdict.core.serialization import validate_json_depth

syntax_strings = st.text('[]{}"\\n', max_size=6)
documents = st.recursive(
    syntax_strings,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(syntax_strings, children, max_size=3),
)


def compute_depth(value):
    if isinstance(value, str):
        return 0
    return 1 + max(map(compute_depth, value.values() if isinstance(value, dict) else value), default=0)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(documents)
def test_json_depth_ignores_brackets_and_escapes_in_strings(document):
    data = json.dumps([[document]]).encode()
    remaining_depth = LIMITS.json_depth - compute_depth([[document]])
    validate_json_depth(data, enclosing_depth=remaining_depth)
    with pytest.raises(LimitExceededError):
        validate_json_depth(data, enclosing_depth=remaining_depth + 1)
