import itertools
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from dbf_plugin.core.review import (
    ACCEPTED,
    REJECTED,
    build_filter_sql,
    normalize_term,
    passes_filter,
    resolve_thresholds,
)

ACCEPTED_VALUES = ["accepted", "Accepted", " ACCEPTED. "]
REJECTED_VALUES = ["rejected", "Rejected.", "re-jected"]
UNDECIDED_VALUES = [None, "", "not rejected", "it's unclear", "rejected'"]
REVIEW_VALUES = ACCEPTED_VALUES + REJECTED_VALUES + UNDECIDED_VALUES


@pytest.mark.parametrize("threshold", [0, 1e-7, 0.3, np.float64(0.45), 1])
def test_sql_filter_equals_numpy_filter(threshold):
    rows = list(itertools.product(REVIEW_VALUES, [None, 0.0, 0.29, 0.3, 0.45, 1.0]))
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE targets (review TEXT, score REAL)")
        connection.executemany("INSERT INTO targets VALUES (?, ?)", rows)
        query = f"SELECT {build_filter_sql(threshold, REVIEW_VALUES)} FROM targets ORDER BY rowid"
        sql_mask = [value for (value,) in connection.execute(query)]
    decisions = np.array([normalize_term(review or "") for review, _ in rows])
    scores = np.array([score for _, score in rows], float)

    numpy_mask = passes_filter(decisions == ACCEPTED, decisions == REJECTED, scores < threshold)

    expected = [
        review in ACCEPTED_VALUES
        or (review in UNDECIDED_VALUES and (score is None or score >= threshold))
        for review, score in rows
    ]
    assert sql_mask == numpy_mask.tolist() == expected


@pytest.mark.parametrize(
    ("text", "expected"), [("Oil tanks", "oiltank"), ("oil_tank", "oiltank"), ("2.0", "2")]
)
def test_normalize_term_removes_case_separators_and_suffixes(text, expected):
    assert normalize_term(text) == expected


@pytest.mark.parametrize(
    ("confidence", "expected"), [(None, [0.4, 0, 0]), (0, [0, 0, 0]), (0.7, [0.7, 0.7, 0.7])]
)
def test_confidence_overrides_default_thresholds(confidence, expected):
    thresholds = resolve_thresholds({"bridge": 0.4}, confidence)
    assert thresholds == dict(zip(["bridge", "port", "oil_tank"], expected, strict=True))
