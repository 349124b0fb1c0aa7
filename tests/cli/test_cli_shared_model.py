"""A model that two accounts update."""

import os
import tempfile
from contextlib import contextmanager
from pathlib import Path

import filelock
import pytest
from cli_support import cafes, fitting, run

from bayesnb.cli.commands import update

pytestmark = pytest.mark.skipif(
    os.name != "posix" or os.geteuid() != 0, reason="Only the superuser can act as two accounts."
)
FIRST, SECOND, TEAM = 61_001, 61_002, 61_000


@contextmanager
def acting_as(account):
    groups, group, umask = os.getgroups(), os.getegid(), os.umask(0o022)
    os.setgroups([TEAM])
    os.setegid(account)
    os.seteuid(account)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)
        os.setgroups(groups)
        os.umask(umask)


@pytest.fixture
def model(monkeypatch):
    with tempfile.TemporaryDirectory() as folder:
        monkeypatch.chdir(folder)
        run(*fitting(cafes()))
        run("update", "model.bnb", "data.csv")  # The other accounts may be unable to import.
        for path, mode in [(folder, 0o770), ("model.bnb", 0o660), ("data.csv", 0o660)]:
            os.chown(path, FIRST, TEAM)
            os.chmod(path, mode)
        yield Path(folder, "model.bnb")


def test_a_second_account_waits_for_the_lock(model):
    with acting_as(FIRST):
        held = update._locked(model)
        held.__enter__()
    (lock,) = model.parent.glob(".*.lock")
    with acting_as(SECOND), pytest.raises(filelock.Timeout):
        filelock.FileLock(lock).acquire(timeout=0.1)
    held.__exit__(None, None, None)


def test_an_update_leaves_the_model_open_to_its_group(model):
    for account, total in [(SECOND, 120), (FIRST, 160)]:
        with acting_as(account):
            assert f"makes {total}" in run("update", "model.bnb", "data.csv").stderr
        assert (model.stat().st_gid, model.stat().st_mode & 0o777) == (TEAM, 0o660)
