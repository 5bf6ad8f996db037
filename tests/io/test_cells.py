import numpy as np
import pandas as pd
import pytest

from neurojax.io.cells import decimal_mark, to_days, to_numbers


def column(*cells):
    return pd.Series(cells, dtype=str)


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        (["1.5", "-2e3", "", "NA", "-"], "", [1.5, -2000, np.nan, np.nan, np.nan]),
        ([">1700", "< 8", "89+", "−3"], "", [1700, 8, 89, -3]),
        (["1,5", "1,234"], "", [1.5, 1.234]),
        (["1.234,5", "1.234"], "", [1234.5, 1234]),
        (["1,234.5", "1,234"], "", [1234.5, 1234]),
        (["1,234,567", "1 234 567", "1'234"], "", [1234567, 1234567, 1234]),
        (["1.234"], ",", [1234]),
        (["1,234"], ",", [1.234]),
        (["1,234"], ".", [1234]),
        (["68.5", "1.234"], ",", [68.5, 1.234]),
        (["TRUE", "no"], "", [1, 0]),
    ],
)
def test_numbers_in_any_locale(cells, decimal, expected):
    parsed = to_numbers(column(*cells), decimal)
    np.testing.assert_array_equal(parsed.values, expected)
    assert not (parsed.unreadable | parsed.ambiguous).any()


def test_doubtful_numbers_are_not_guessed():
    parsed = to_numbers(column("1,234", "12 mg", "inf", "1.2.3", "1e999", "7"))
    assert list(parsed.ambiguous) == [1, 0, 0, 0, 0, 0]
    assert list(parsed.unreadable) == [0, 1, 1, 1, 1, 0] and np.isnan(parsed.values[:5]).all()
    assert decimal_mark(pd.DataFrame({"a": ["1,234", "0,5"]})) == ","
    mixed = decimal_mark(pd.DataFrame({"age": ["70,5", "68,1"], "version": ["4.3", ""]}))
    assert to_numbers(column("24.000", "31.500"), mixed).ambiguous.all()
    assert to_numbers(column("4.3", "5.125"), mixed).values.tolist() == [4.3, 5.125]


@pytest.mark.parametrize("mark", [".", ","])
def test_floats_are_read_exactly(mark):
    rng = np.random.default_rng(0)
    values = rng.normal(size=500) * 10.0 ** rng.integers(-20, 20, 500)
    cells = [repr(value).replace(".", mark) for value in values.tolist()]
    for extra in ([], [">1"]):  # a censored cell takes the column off the fast path
        np.testing.assert_array_equal(to_numbers(column(*cells, *extra), mark).values[:500], values)


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%Y/%m/%d %H:%M", "%Y-%m-%dT%H:%M:%SZ", "%Y%m%d", "%d/%m/%Y", "%m/%d/%y",
     "%d.%m.%Y", "%d-%b-%y", "%d%b%Y", "%A, %B %d, %Y"],
)  # fmt: skip
def test_dates_in_any_spelling(form):
    days = np.random.default_rng(0).integers(0, 22_000, 50)
    parsed = to_days(column(*pd.to_datetime(days, unit="D").strftime(form), ""))
    np.testing.assert_array_equal(parsed.values, [*days, np.nan])
    assert not (parsed.unreadable | parsed.ambiguous).any()


def test_doubtful_dates_are_not_guessed():
    assert list(to_days(column("01/02/1970", "03/03/1970")).ambiguous) == [True, False]
    assert to_days(column("13/01/1970", "01/13/1970", "01/02/1970")).ambiguous[2]
    assert list(to_days(column("01/02/1970", "03/1970"), "dmy").values) == [31, 59]
    assert to_days(column("2020.5", "2020", "1970-02-30", "soon")).unreadable.all()
