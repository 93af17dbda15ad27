"""Puts a run's figures between the markers of a Markdown page, and leaves the prose alone."""

import re


def with_region(page, name, body):
    begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
    page, count = re.subn(f"{begin}.*?{end}", lambda _: f"{begin}\n{body}\n{end}", page,
                          flags=re.DOTALL)
    if count != 1:
        raise ValueError(f"the page needs one region from {begin} to {end}")
    return page


def rewrite(path, regions, svg):
    """The chart goes beside the page, under the same name."""
    page = path.read_text(encoding="utf-8")
    for name, body in regions.items():
        page = with_region(page, name, body)
    path.write_text(page, encoding="utf-8")
    path.with_suffix(".svg").write_text(svg, encoding="utf-8")
