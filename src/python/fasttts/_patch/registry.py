"""Holds every site as an attribute. Edited code imports this module as `_fasttts`."""

import itertools

_numbers = itertools.count()


def add(site: object) -> str:
    """Returns the name of the site's attribute."""
    name = f"site_{next(_numbers)}"
    globals()[name] = site
    return name
