"""The code blocks and the figures of docs/, for the tests that check them."""

import re
from decimal import Decimal

from conftest import ROOT


def read_code_blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)


def load_documented_function(page, name):
    """Executes the first Python block of `page`, and returns the function `name` from it."""
    namespace = {}
    exec(read_code_blocks(page, "python")[0], namespace)
    return namespace[name]


def get_rounding_interval(figure):
    """The values that round to `figure`, a string as the docs print it: "7e-5", "0.11%"."""
    number = Decimal(figure.replace("%", "e-2"))
    half_unit = Decimal(5).scaleb(number.as_tuple().exponent - 1)
    return float(number - half_unit), float(number + half_unit)


def assert_at_most(value, figure):
    assert value <= get_rounding_interval(figure)[1], f"{value:.4g}; the docs say {figure}"


def assert_at_least(value, figure):
    assert value >= get_rounding_interval(figure)[0], f"{value:.4g}; the docs say {figure}"
