"""Several users of one server, each with their own directory and token."""

import contextlib
import sqlite3

import numpy as np
from conftest import Onset


def add_user(server, name, role="member", address=None):
    """The CLI of a new user of `server`."""
    directory = server.onset.directory / name
    directory.mkdir(exist_ok=True)
    user = Onset(directory)
    del user.env["ONSET_STORE"]
    user.token = server.create_token(name, role)
    user.env |= {"ONSET_SERVER": address or server.address, "ONSET_TOKEN": user.token}
    return user


def make_movie(seed, shape=(3, 8, 8)):
    return np.random.default_rng(seed).random(shape, np.float32)


def import_movie(user, seed, name="plate", *options, shape=(3, 8, 8), status=0):
    """Saves `make_movie(seed)` as plate.npy, and imports it as NAME/data."""
    np.save(user.directory / "plate.npy", make_movie(seed, shape))
    return user("import", "plate.npy", "--axes", "TYX", "--name", name, *options, status=status)


def assert_stores_movie(user, ref, seed, shape=(3, 8, 8)):
    np.testing.assert_array_equal(user.export_array(ref)[0, :, 0], make_movie(seed, shape))


def make_means_study(source, name="means"):
    return f'name = "{name}"\n[features.f]\nfrom = "{source}"\nkind = "mean"\n'


def query_store(store, statement, *parameters):
    with contextlib.closing(sqlite3.connect(store / "onset.db", timeout=60)) as database, database:
        return database.execute(statement, parameters).fetchall()


def get_used_bytes(server, user):
    (limits,) = (entry for entry in server.call_rpc("ListAccounts").users if entry.user == user)
    return limits.used_bytes
