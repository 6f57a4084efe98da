"""Real databases, each of which gives the values of an SQL expression in the rows of a frame."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psycopg
import pytest

TYPES = {
    "float32": "REAL",
    "float64": "DOUBLE PRECISION",
    "Int16": "SMALLINT",
    "Int64": "BIGINT",
    "boolean": "BOOLEAN",
}


def type_of(column):
    if column.dtype.kind == "M":
        return "TIMESTAMPTZ" if column.dt.tz else "TIMESTAMP"
    return TYPES.get(str(column.dtype), "TEXT")


def cell(value, place, dtype):
    """Half of the gaps among floats are stored as NaN, and a time goes in as its text."""
    if dtype.kind == "f" and (value == value or place % 2):
        return float(value)
    if pd.isna(value):
        return None
    if isinstance(value, pd.Timestamp):
        return value.isoformat(" T"[place % 2])
    return value.item() if isinstance(value, np.generic) else value


class Database:
    def __init__(self, dialect, connection, slot="?"):
        self.dialect, self.connection, self.slot = dialect, connection, slot

    def load(self, frame):
        names = ['"' + name.replace('"', '""') + '"' for name in frame]
        columns = ", ".join(f"{name} {type_of(column)}" for name, (_, column) in zip(names, frame.items()))
        cells = [
            [cell(value, at, column.dtype) for at, value in enumerate(column.array)]
            for _, column in frame.items()
        ]
        self.connection.execute("DROP TABLE IF EXISTS t")
        self.connection.execute(f"CREATE TABLE t (place INTEGER, {columns})")
        rows = list(zip(range(len(frame)), *cells))
        slots = ", ".join([f"({', '.join([self.slot] * len(rows[0]))})"] * len(rows))
        self.connection.execute(f"INSERT INTO t VALUES {slots}", [value for row in rows for value in row])
        return self

    def values(self, expression):
        return [
            row[0] for row in self.connection.execute(f"SELECT {expression} FROM t ORDER BY place").fetchall()
        ]

    def predict(self, summary):
        return self.values(summary.to_sql(dialect=self.dialect))


@pytest.fixture(scope="session")
def postgres():
    """A server of its own in a temporary folder, which listens on a socket there and on no port."""
    programs = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    initdb = next(filter(None, programs), None)
    if initdb is None:
        assert not os.environ.get("CI"), "CI must run the SQL in PostgreSQL"
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        run("initdb", "-U", "tester", "-E", "UTF8", "--locale=C", "--auth=trust", "--no-sync")
        run(
            "pg_ctl",
            "-w",
            "-l",
            f"{folder}/log",
            "-o",
            f"-F -k {folder} -c listen_addresses='' -c jit=off",
            "start",
        )
        try:
            with psycopg.connect(
                host=folder, user="tester", dbname="postgres", autocommit=True
            ) as connection:
                connection.execute("SET TIME ZONE 'America/New_York'")
                yield Database("postgres", connection, "%s")
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="module", params=["sqlite", "duckdb", "postgres"])
def database(request):
    if request.param == "postgres":
        yield request.getfixturevalue("postgres")
        return
    with closing({"sqlite": sqlite3, "duckdb": duckdb}[request.param].connect(":memory:")) as connection:
        if request.param == "duckdb":
            connection.execute("SET TimeZone = 'America/New_York'")
        yield Database(request.param, connection)
