#include "client/cli/commands/init.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "client/cli/print.h"
#include "proto/wire/study_text.h"

namespace onset {
namespace {

constexpr const char* kMovies =
    R"toml(# Where do the recordings change behaviour as a condition varies?
name = "movies"

# `onset import movies/*.tif --dry-run` shows how the files will be read.
[import.movies]
files = ["movies/*.tif"]        # one recording a file; also NPY, MP4, AVI, MAT or HDF5
parameters = "conditions.csv"   # a `file` column, and a column for each condition, such as `dose`
# axes = "TYX"                  # only if a file does not say: N run, T time, C channel, Y, X
# frame_interval = 0.5          # if the files do not hold it
# bin = 2                       # averages blocks of 2 x 2 pixels

# Reduces each frame to a few numbers.
[features.effective]
from = "movies"
kind = "scattering"             # how much pattern there is at each scale; "mean" for brightness alone

# Learns how those numbers evolve under each condition.
[train.model]
from = "effective"
# holdout = "dose > 0.9"        # these recordings are tested on, never trained on

[bifurcations.onset]
from = "model"
vary = { dose = [0.2, 1.1] }    # a column of conditions.csv, and the range that you recorded
# at = { temperature = [20, 25] }   # one scan for each value of another condition
)toml";

constexpr const char* kSimulation =
    R"toml(# Simulates a system, learns a model from the runs, and finds where the model starts to oscillate.
name = "simulation"
seed = 1

[simulate.runs]
system = "brusselator"          # a built-in system, or a [system.NAME] step with your equations
parameters = { A = 2, B = { grid = [2, 8, 60] } }   # also a list, or { uniform = [low, high] }
# grid = 32                     # pixels on a side

# Reduces each frame to a few numbers.
[features.means]
from = "runs"
kind = "mean"                   # "scattering" measures the pattern too

[train.model]
from = "means"
# holdout = "abs(B - 5) < 0.5"  # these runs are tested on, never trained on

[bifurcations.onset]
from = "model"
vary = { B = [2, 8] }
# compare = true                # scores the result against the equations' own diagram
)toml";

constexpr const char* kEquations =
    R"toml(# The equilibria, cycles and bifurcations of known equations.
name = "equations"

[system.rates]
equations = { u = "a - u + u^2*v", v = "b - u^2*v" }   # the rate of change of each variable
parameters = { a = 0.1, b = 1 }
# diffusion = { u = 1, v = 20 }   # makes it a reaction-diffusion system, with Turing points

[bifurcations.diagram]
from = "rates"
vary = { b = [0.05, 2] }          # with two parameters, curves are followed in their plane
# at = { a = [0.05, 0.1] }        # one scan for each value
# start = { u = 1, v = 1 }        # a state near an equilibrium, if none is found
)toml";

constexpr const char* kPattern =
    R"toml(# Which parameters of a reaction-diffusion system made a steady pattern?
name = "pattern"

[import.pattern]
files = ["pattern.npy"]           # also TIFF, PNG, MAT or HDF5
axes = "CYX"                      # a channel for each variable, rows, columns
spacing = 1.0                     # the side of a pixel, in the units of the diffusion coefficients
# boundary = "periodic"           # the default is no flux through the edges

[system.rates]
equations = { u = "a - u + u^2*v", v = "b - u^2*v" }
diffusion = { u = "Du", v = "Dv" }
parameters = { a = 0.1, b = 1, Du = 1, Dv = 20 }   # the values of unknowns are not used

[infer.fit]
from = "pattern"
system = "rates"                  # or a built-in system
unknown = ["a", "b", "Dv"]
known = { Du = 1 }
# method = "pinn"                 # a physics-informed network, instead of least squares
)toml";

const std::map<std::string, const char*>& GetTemplates() {
  static const std::map<std::string, const char*> templates = {{"movies", kMovies},
                                                               {"simulation", kSimulation},
                                                               {"equations", kEquations},
                                                               {"pattern", kPattern}};
  return templates;
}

}  // namespace

std::vector<std::string> ListTemplateKinds() {
  std::vector<std::string> kinds;
  for (const auto& [kind, text] : GetTemplates()) kinds.push_back(kind);
  return kinds;
}

absl::Status RunInitCommand(const InitArguments& arguments, bool json) {
  const std::string path = arguments.file;
  if (arguments.file.extension() != ".toml") {
    return MakeInvalidArgumentError("the argument is '{}'; expected a .toml file or one of {}",
                                    path, absl::StrJoin(ListTemplateKinds(), ", "));
  }
  const auto make_error = [&] {
    return MakeInvalidArgumentError("cannot write {}: {}", path, std::strerror(errno));
  };
  std::FILE* const file = std::fopen(path.c_str(), "wx");
  if (file == nullptr) return make_error();
  const bool is_written = std::fputs(GetTemplates().at(arguments.kind), file) >= 0;
  if (std::fclose(file) != 0 || !is_written) return make_error();
  PrintLine(json ? fmt::format(R"({{"file":{}}})", QuoteToml(path)) : path);
  PrintToStderr(fmt::format("Edit it, then: onset run {} --out results", path));
  return absl::OkStatus();
}

}  // namespace onset
