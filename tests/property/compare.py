"""Comparing rows, with a failure that shows the first difference."""

from itertools import zip_longest


def same_rows(got, want, query):
    # By repr, because 5 == 5.0 in Python and the type is part of the answer.
    for index, (found, wanted) in enumerate(zip_longest(got, want)):
        if repr(found) != repr(wanted):
            raise AssertionError(f"{query}\nrow {index} is {found}, not {wanted}"
                                 f" ({len(got)} rows, {len(want)} wanted)")
