"""A study that starts from movies made by a test."""

import numpy as np

PERIODIC = 'boundary = "periodic"'


def run_movie_study(onset, movies, steps, doses=None, import_keys=PERIODIC, status=0):
    """Runs the study `s`: `steps`, after an import `movies` of (run, time, channel, row, column).

    The one parameter, `dose`, is the run's index unless `doses` are given.
    """
    np.save(onset.directory / "movies.npy", np.asarray(movies, np.float32))
    doses = range(len(movies)) if doses is None else doses
    (onset.directory / "doses.csv").write_text("dose\n" + "\n".join(map(str, doses)))
    study = f"""name = "s"
        [import.movies]
        files = ["movies.npy"]
        axes = "NTCYX"
        parameters = "doses.csv"
        {import_keys}
        {steps}"""
    return onset.run_study(study, status=status)
