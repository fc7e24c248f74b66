"""Seeded operations of four users under colliding names, against an in-memory model."""

import collections
import contextlib
import copy
import dataclasses
import json
import random
import shutil
import signal

import numpy as np
import pytest
from lossy_proxy import LossyProxy
from user_helpers import add_user, import_movie, make_means_study, make_movie, query_store

ROLES = {"ada": "member", "bob": "member", "cyd": "member", "dee": "admin"}
NAMES = ("plate", "trial", "ada")
SEEDS = range(5)


@dataclasses.dataclass
class Study:
    """It has one step: "data" holds movie `seed`, and "f" that movie's means."""

    owner: str
    name: str
    step: str
    # None once the step is deleted.
    seed: int | None


def compute_expected_values(step, seed):
    movie = make_movie(seed)
    return (movie if step == "data" else movie.mean(axis=(1, 2), dtype=float)).ravel()


def assert_values_match(values, step, seed):
    tolerance = 0 if step == "data" else 1e-6
    np.testing.assert_allclose(values.ravel(), compute_expected_values(step, seed), rtol=tolerance)


class Scenario:
    """Each operation predicts its outcome from `studies`, runs the CLI and updates `studies`."""

    def __init__(self, server, proxy, seed):
        self.server, self.proxy, self.random = server, proxy, random.Random(seed)
        self.store, self.backup = server.onset.store, server.onset.directory / "backup.db"
        # By id.
        self.studies = {}
        self.backed_up_studies = None
        self.counts = collections.Counter()
        self.create_tokens()

    def create_tokens(self):
        self.users = {
            name: add_user(self.server, name, role, self.proxy.address)
            for name, role in ROLES.items()
        }

    def find_newest(self, owner, name):
        ids = [i for i, study in self.studies.items() if (study.owner, study.name) == (owner, name)]
        return max(ids, default=None)

    def find_seed(self, owner, name, step):
        study = self.studies.get(self.find_newest(owner, name))
        return study.seed if study and study.step == step else None

    def add_study(self, output, study):
        self.studies[int(json.loads(output.stdout)["study"]["id"])] = study

    def import_data(self, user, name):
        seed = self.random.choice(SEEDS)
        output = import_movie(self.users[user], seed, name, "--json")
        self.add_study(output, Study(user, name, "data", seed))

    def submit_study(self, user, name, owner=None):
        source = self.random.choice(NAMES)
        seed = self.find_seed(owner or user, source, "data")
        ref = f"{owner}/{source}/data" if owner else f"{source}/data"
        status = 2 if seed is None else 0
        output = self.users[user].run_study(make_means_study(ref, name), "--json", status=status)
        if seed is not None:
            self.add_study(output, Study(user, name, "f", seed))
            self.counts["shared" if owner else "submitted"] += 1

    def share_data(self, user, name):
        self.submit_study(user, name, owner=self.random.choice(list(ROLES)))

    def export_result(self, user, name):
        owners = {study.owner for study in self.studies.values() if study.name == name}
        owner = next(iter(owners)) if len(owners) == 1 else user
        study = self.studies.get(self.find_newest(owner, name))
        ref = f"{name}/{study.step if study else 'data'}"
        if study is None or study.seed is None:
            self.users[user]("export", ref, "-o", "export.npy", status=2)
        else:
            assert_values_match(self.users[user].export_array(ref), study.step, study.seed)
            self.counts["exported"] += 1

    def delete_study(self, user, name):
        study_id = self.find_newest(user, name)
        self.users[user]("delete", name, status=2 if study_id is None else 0)
        self.counts["deleted studies"] += self.studies.pop(study_id, None) is not None

    def delete_by_id(self, user, _name):
        if self.studies:
            study_id = self.random.choice(list(self.studies))
            is_allowed = ROLES[user] == "admin" or self.studies[study_id].owner == user
            self.users[user]("delete", study_id, status=0 if is_allowed else 2)
            if is_allowed:
                del self.studies[study_id]

    def delete_step(self, user, name):
        step = self.random.choice(["data", "data", "f"])
        seed = self.find_seed(user, name, step)
        status = 2 if seed is None else None
        output = self.users[user]("delete", f"{name}/{step}", status=status)
        if seed is None:
            return
        if output.returncode != 0:
            # Only another user's step or a result that was made from it may block the deletion.
            assert "was not deleted" in output.stderr
            assert any(
                study.seed == seed
                and (study.owner != user if study.step == step else step == "data")
                for study in self.studies.values()
            )
            return
        self.counts["deleted steps"] += 1
        for study in self.studies.values():
            if study == Study(user, name, step, seed):
                study.seed = None

    def back_up_store(self, _user, _name):
        self.users["dee"]("backup", self.backup)
        self.backed_up_studies = copy.deepcopy(self.studies)

    def restore_store(self, _user, _name):
        if self.backed_up_studies is not None:
            self.server.stop(signal.SIGKILL)
            shutil.rmtree(self.store)
            self.server.onset("restore", self.backup)
            self.server.start()
            self.create_tokens()
            self.studies = copy.deepcopy(self.backed_up_studies)
            self.counts["restored"] += 1

    def plan_fault(self):
        """In 3 operations of 10, drops the connection or kills the coordinator mid-request."""
        draw = self.random.random()
        blocks = iter(range(self.random.randrange(5), -1, -1))

        def is_due():
            if next(blocks, None) != 0:
                return False
            if draw < 0.1:
                self.server.stop(signal.SIGKILL)
                self.server.start()
            self.counts["killed" if draw < 0.1 else "dropped"] += 1
            return True

        self.proxy.set_fault(is_due if draw < 0.3 else lambda: False)

    def run_operation(self):
        weights = {
            self.import_data: 16,
            self.submit_study: 12,
            self.share_data: 12,
            self.export_result: 14,
            self.delete_study: 16,
            self.delete_by_id: 12,
            self.delete_step: 12,
            self.back_up_store: 4,
            self.restore_store: 2,
        }
        (operation,) = self.random.choices(list(weights), list(weights.values()))
        self.plan_fault()
        operation(self.random.choice(list(ROLES)), self.random.choice(NAMES))
        self.proxy.set_fault(lambda: False)

    def check_store(self):
        rows = query_store(
            self.store,
            "SELECT s.id, owner, s.name, j.name, result FROM studies s JOIN jobs j ON study = s.id",
        )
        assert sorted(row[0] for row in rows) == sorted(self.studies)
        contents = set()
        for study_id, owner, name, step, result in rows:
            study = self.studies[study_id]
            assert (owner, name, step) == (study.owner, study.name, study.step)
            assert (result is None) == (study.seed is None)
            contents.add((result, step, study.seed))
        for result, step, seed in contents:
            if result is not None:
                array = "frames" if step == "data" else "values"
                (batch,) = self.server.call_rpc("ReadArray", result=result, name=array, raw=True)
                assert_values_match(np.frombuffer(batch.chunks[0].data, np.float32), step, seed)
        assert not query_store(
            self.store,
            """SELECT name FROM users WHERE used_bytes !=
               (SELECT total(bytes) FROM results WHERE owner = name AND state = 'whole')""",
        )
        assert not query_store(self.store, "SELECT result FROM uploads")


@pytest.mark.parametrize("operation_count", [250, pytest.param(5000, marks=pytest.mark.slow)])
def test_the_store_agrees_with_the_model_after_every_operation(onset, serve, operation_count):
    server = serve("--attempts", 1000)
    with contextlib.closing(LossyProxy(lambda: server.address)) as proxy:
        scenario = Scenario(server, proxy, seed=operation_count)
        for _ in range(operation_count):
            scenario.run_operation()
            scenario.check_store()
    onset("check")
    print(dict(scenario.counts))
    assert len(+scenario.counts) == 8, scenario.counts
