"""The studies that cost the coordinator most, for tests and benchmarks."""


def make_sweep_study(varied_count, where="", step_count=1):
    """200,000 samples of a system with 1,000 parameters, in each of `step_count` steps."""
    defaults = ", ".join(f"p{i} = 1" for i in range(1000))
    sweeps = ", ".join(f"p{i} = {{ uniform = [0, 1] }}" for i in range(varied_count))
    steps = "".join(
        f'[simulate.runs{i}]\nsystem = "s"\nsamples = 200000\nframes = 2\nduration = 1\n'
        f'parameters = {{ {sweeps} }}\nwhere = "{where}"\n'
        for i in range(step_count)
    )
    system = f'[system.s]\nequations = {{ u = "p0 - u" }}\nparameters = {{ {defaults} }}\n'
    return f'name = "sweep"\n{system}{steps}'


MANY_PARAMETERS = make_sweep_study(varied_count=10)
# It keeps 1 candidate in 500, and each takes 900 sines.
COSTLY_WHERE = make_sweep_study(
    varied_count=1,
    where="p0 < 0.002 + 1e-9*(" + " + ".join(f"sin({i}*p0)" for i in range(2, 902)) + ")",
)
