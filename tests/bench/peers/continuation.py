"""Whole diagrams of typed equations, beside AUTO-07p.

`python -m peers.continuation`, in tests/bench, writes tests/data/auto_points.json from finer meshes
than are timed.
"""

import json
import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import sympy
from harness import create_store, get_child_cpu_seconds

LIBRARY = Path("/usr/lib/auto-07p/lib")
POINTS = Path(__file__).resolve().parents[2] / "data/auto_points.json"
KINDS = {1: "branch_point", 2: "fold", 3: "hopf", 5: "cycle_fold", 6: "branch_point"}
KINDS |= {7: "period_doubling", 8: "torus"}


def make_brusselator_chain(cell_count):
    """Unequal cells in a row, so that no symmetry makes points coincide."""
    equations = {}
    for i in range(cell_count):
        neighbours = [j for j in (i - 1, i + 1) if 0 <= j < cell_count]
        u, v = (" + ".join(f"{x}{j} - {x}{i}" for j in neighbours) for x in "uv")
        equations[f"u{i}"] = f"{1 + i / 10} - (p + 1)*u{i} + u{i}^2*v{i} + 0.1*({u})"
        equations[f"v{i}"] = f"p*u{i} - u{i}^2*v{i} + 0.1*({v})"
    return equations


# What AUTO must be told, and Onset is not: a start, its longest step, its number of mesh
# intervals, and for each Hopf point to leave from, a parameter value just short of the one at which
# the cycles end.
SYSTEMS = {
    "rossler": {
        "equations": {"x": "-y - z", "y": "x + p*y", "z": "2 + z*(x - 4)"},
        "range": [0.05, 0.45],
        "start": [0.025, -0.5, 0.5],
        "auto": {"step": 0.2, "intervals": 20, "cycles": {0: None}},
    },
    "reactor": {
        "equations": {
            "a": "-a + p*(1 - a)*exp(c)",
            "b": "-b + p*exp(c)*(1 - a - 0.04*b)",
            "c": "-2.55*c + 8*p*exp(c)*(1 - a + 0.04*b)",
        },
        "range": [0, 0.5],
        "start": [0, 0, 0],
        "auto": {"step": 0.1, "intervals": 25, "cycles": {0: 0.3461, 1: 0.2599}},
    },
    "morris_lecar": {
        "equations": {
            "V": "(p - 2*(V + 60) - 2.2*(1 + tanh((V + 1.2)/18))*(V - 120) - 8*w*(V + 84))/20",
            "w": "0.04*((1 + tanh((V - 2)/30))/2 - w)*cosh((V - 2)/60)",
        },
        "range": [0, 300],
        "start": [-60.9, 0.015],
        "auto": {"step": 2, "intervals": 30, "cycles": {0: ("fold", 2)}},
    },
    "hodgkin_huxley": {
        "equations": {
            "V": "p - 120*m^3*h*(V - 50) - 36*n^4*(V + 77) - 0.3*(V + 54.387)",
            "m": "0.1*(V + 40)/(1 - exp(-(V + 40)/10))*(1 - m) - 4*exp(-(V + 65)/18)*m",
            "h": "0.07*exp(-(V + 65)/20)*(1 - h) - h/(1 + exp(-(V + 35)/10))",
            "n": "0.01*(V + 55)/(1 - exp(-(V + 55)/10))*(1 - n) - 0.125*exp(-(V + 65)/80)*n",
        },
        "range": [0, 200],
        "start": [-65, 0.05, 0.6, 0.32],
        "doublings": 0,
        "auto": {"step": 2, "intervals": 40, "cycles": {0: 154.4}},
    },
    "brusselator_chain": {
        "equations": make_brusselator_chain(5),
        "range": [1.5, 3.3],
        "start": [1.2, 1.25] * 5,
        "auto": {"step": 0.1, "intervals": 20, "cycles": dict.fromkeys(range(5))},
    },
}

FORTRAN = """subroutine func(ndim, u, icp, par, ijac, f, dfdu, dfdp)
implicit double precision (a-h, o-z)
dimension u(ndim), icp(*), par(*), f(ndim), dfdu(ndim, ndim), dfdp(ndim, *)
{rates}
if (ijac == 0) return
{by_state}
if (ijac == 1) return
{by_parameter}
end
subroutine stpnt(ndim, u, par, t)
implicit double precision (a-h, o-z)
dimension u(ndim), par(*)
{start}
end
""" + "".join(f"subroutine {name}\nend\n" for name in ("bcnd", "icnd", "fopt", "pvls"))


def generate_fortran(system):
    """With exact derivatives and common subexpressions eliminated."""
    names = [*system["equations"], "p"]
    symbols = [sympy.Symbol(f"u({i + 1})") for i in range(len(names) - 1)] + [
        sympy.Symbol("par(1)")
    ]
    symbols_by_name = dict(zip(names, symbols, strict=True))
    rates = sympy.Matrix(
        [sympy.sympify(text, symbols_by_name) for text in system["equations"].values()]
    )
    size, low = len(rates), system["range"][0]
    start = sympy.nsolve(rates.subs(symbols[-1], low), symbols[:-1], system["start"], verify=False)

    def format_assignments(targets, values):
        subexpressions, values = sympy.cse(list(values), sympy.numbered_symbols("t"))
        lines = [*subexpressions, *zip(targets, values, strict=True)]
        options = {"source_format": "free", "standard": 95}
        return "\n".join(f"{name} = {sympy.fcode(value, **options)}" for name, value in lines)

    entries = [f"dfdu({i + 1}, {j + 1})" for i in range(size) for j in range(size)]
    return FORTRAN.format(
        rates=format_assignments([f"f({i + 1})" for i in range(size)], rates),
        by_state=format_assignments(entries, rates.jacobian(symbols[:-1])),
        by_parameter=format_assignments(
            [f"dfdp({i + 1}, 1)" for i in range(size)], rates.diff(symbols[-1])
        ),
        start=format_assignments(symbols, [*start, sympy.Float(low)]),
    )


class Auto:
    """One system's program, run by run. `seconds` leaves out the start of each process."""

    def __init__(self, system, directory, refinement):
        self.system, self.directory, self.refinement = system, directory, refinement
        (directory / "system.f90").write_text(generate_fortran(system))
        flags = ["-O2", "-fopenmp", "-std=legacy", "-ffree-line-length-none"]
        command = ["gfortran", *flags, "system.f90", *LIBRARY.glob("*.o"), "-o", "auto"]
        subprocess.run(command, cwd=directory, check=True)
        self.overhead = min(self.run_program(IPS=1, NMX=1)[0] for _ in range(5))

    def run_program(self, restart=None, end=None, **constants):
        """The time taken, the special points as (kind, label, parameter, period), and the file."""
        low, high = self.system["range"]
        step = self.system["auto"]["step"] / self.refinement
        stops = [low - 1e-9, high] + ([end] if isinstance(end, float) else [])
        constants = {
            "NDIM": len(self.system["equations"]),
            "ICP": [1, 11] if restart else [1],
            "ILP": 1, "ISP": 2, "JAC": 1, "NCOL": 4, "IAD": 3, "IID": 0, "NMX": 5000, "NPR": 5000,
            "MXBF": 0, "EPSL": 1e-7, "EPSU": 1e-7, "EPSS": 1e-5 / self.refinement**3, "ITMX": 20,
            "DS": step / 10, "DSMIN": step * 1e-6, "DSMAX": step, "UZSTOP": {1: stops},
        } | constants  # fmt: skip
        (self.directory / "fort.2").write_text("".join(f"{k}={v}\n" for k, v in constants.items()))
        (self.directory / "fort.3").write_text(restart or "")
        before = get_child_cpu_seconds()
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(
            "./auto", cwd=self.directory, env=environment, check=True, capture_output=True
        )
        seconds = get_child_cpu_seconds() - before
        rows = [line.split() for line in (self.directory / "fort.7").read_text().splitlines()]
        points = [
            (KINDS[kind], int(row[3]), float(row[4]), float(row[-1]) if restart else None)
            for row in rows
            if row[0] != "0" and (kind := abs(int(row[2])) % 10) in KINDS
        ]
        return seconds, points, (self.directory / "fort.8").read_text()

    def compute_diagram(self):
        self.seconds, self.points = 0, []
        points, solutions = self.run_and_record(IPS=1)
        hopf_labels = [label for kind, label, *_ in points if kind == "hopf"]
        for hopf, end in self.system["auto"]["cycles"].items():
            self.follow_cycles(solutions, hopf_labels[hopf], end, 0)
        return self.seconds, sorted(self.points, key=lambda point: point["p"])

    def run_and_record(self, **options):
        seconds, points, solutions = self.run_program(**options)
        self.seconds += seconds - self.overhead
        self.points += [{"kind": kind, "p": p, "period": period} for kind, _, p, period in points]
        return points, solutions

    def follow_cycles(self, restart, label, end, doublings):
        intervals = self.system["auto"]["intervals"] * self.refinement * 2**doublings
        constants = {"IPS": 2, "IRS": label, "NTST": intervals, "ISW": -1 if doublings else 1}
        if isinstance(end, tuple):
            constants["STOP"] = [f"LP{end[1]}"]
        points, solutions = self.run_and_record(restart=restart, end=end, **constants)
        for kind, label, *_ in points:
            if kind == "period_doubling" and doublings < self.system.get("doublings", 2):
                self.follow_cycles(solutions, label, None, doublings + 1)


def make_study(system, copy_count):
    equations = ", ".join(f'{name} = "{text}"' for name, text in system["equations"].items())
    return f"""name = "peer"
        [system.s]
        equations = {{ {equations} }}
        parameters = {{ p = 0, copy = 0 }}
        [bifurcations.d]
        from = "s"
        vary = {{ p = {system["range"]} }}
        doublings = {system.get("doublings", 2)}
        at = {{ copy = {list(range(copy_count))} }}"""


def time_onset(system):
    """What one more scan costs the whole service, with its search for other equilibria."""
    seconds = {2: [], 12: []}
    for copy_count in [*seconds] * 2:
        with create_store() as onset:
            before = get_child_cpu_seconds()
            onset.run_study(make_study(system, copy_count), "--workers", 1)
            seconds[copy_count].append(get_child_cpu_seconds() - before)
            rows = onset.export_rows("peer/d")
    return (min(seconds[12]) - min(seconds[2])) / 10, rows


def compute_auto_diagram(system, refinement=1, repeat_count=1):
    with tempfile.TemporaryDirectory() as directory:
        auto = Auto(system, Path(directory), refinement)
        return min(
            (auto.compute_diagram() for _ in range(repeat_count)), key=lambda result: result[0]
        )


def compare_timings() -> list[dict]:
    rows = []
    for name, system in SYSTEMS.items():
        peer_seconds, points = compute_auto_diagram(system, repeat_count=3)
        seconds, onset_rows = time_onset(system)
        for point in points:
            values = [float(row["p"]) for row in onset_rows if row["kind"] == point["kind"]]
            assert np.isclose(values, point["p"], rtol=1e-4).any(), (name, point)
        rows.append(
            {
                "work": f"Continuation, {name}",
                "peer": "AUTO-07p",
                "onset_seconds": seconds,
                "peer_seconds": peer_seconds,
                "target": 2,
            }
        )
    return rows


def write_points():
    stored = {}
    for name, system in SYSTEMS.items():
        stored[name] = {
            "study": make_study(system, 1),
            "points": compute_auto_diagram(system, 4)[1],
        }
    POINTS.write_text(json.dumps(stored, indent=1) + "\n")


if __name__ == "__main__":
    write_points()
