"""The contents of the demo project's files after each session."""

README = "# courier\n\nDelivers webhooks from a queue of jobs.\n"

POLLER = '''"""Runs due jobs once a minute, from cron."""


def poll(database):
    for job in database.execute("SELECT * FROM jobs WHERE run_at <= now()"):
        job.run()
'''

QUEUE = '''"""The queue of jobs, kept in Postgres."""

NEXT_JOB = """
    SELECT * FROM jobs WHERE run_at <= now()
    ORDER BY run_at LIMIT 1 FOR UPDATE SKIP LOCKED
"""


def dequeue(database):
    return database.execute(NEXT_JOB).fetchone()
'''

RETRY = '''"""When a failed job runs again."""

BASE_SECONDS = 2


def delay(attempt):
    return BASE_SECONDS * 2**attempt
'''

RETRY_WITH_JITTER = '''"""When a failed job runs again."""

import random

BASE_SECONDS = 2
CAP_SECONDS = 300
MAX_ATTEMPTS = 8


def delay(attempt):
    """Full jitter, so that workers which failed together do not return together."""
    return random.uniform(0, min(CAP_SECONDS, BASE_SECONDS * 2**attempt))


def is_dead(attempt):
    return attempt >= MAX_ATTEMPTS
'''

RETRY_TESTS = """from jobs.retry import CAP_SECONDS, delay, is_dead


def test_delays_are_spread_out():
    assert len({delay(3) for _ in range(20)}) > 1


def test_delay_is_capped():
    assert delay(30) <= CAP_SECONDS


def test_the_eighth_failure_is_the_last():
    assert not is_dead(7)
    assert is_dead(8)
"""

DEAD_LETTERS = """CREATE TABLE dead_letters (
    job_id bigint PRIMARY KEY,
    error text NOT NULL,
    failed_at timestamptz NOT NULL DEFAULT now()
);
"""
