// The built-in systems, as data: each is a SystemSpec that a user could have typed.
#include <map>

#include "absl/strings/str_join.h"
#include "base/status.h"
#include "google/protobuf/text_format.h"
#include "workers/results/system.h"

namespace onset {
namespace {

const std::map<std::string, std::string>& GetBuiltinTexts() {
  static const std::map<std::string, std::string> builtins = {
      // The uniform state (A, B/A) has a Hopf point at B = 1 + A².
      {"brusselator", R"spec(
        equations { name: "u" formula: "A + u^2*v - (B + 1)*u" }
        equations { name: "v" formula: "B*u - u^2*v" }
        diffusion [{ name: "u" formula: "Du" }, { name: "v" formula: "Dv" }]
        parameters [{ name: "A" value: 2 }, { name: "B" value: 5.5 },
                    { name: "Du" value: 1 }, { name: "Dv" value: 1 }]
        simulate {
          grid: 64 spacing: 1 duration: 20 frames: 1001
          start [{ name: "u" formula: "A" }, { name: "v" formula: "B/A" }]
          start_scale: [0.5, 1.5] relative_noise: 0.05
        })spec"},
      // Barrio, Varea, Aragón and Maini. The defaults give stripes.
      {"bvam", R"spec(
        equations { name: "u" formula: "alpha*u*(1 - r1*v^2) + v*(1 - r2*u)" }
        equations { name: "v" formula: "beta*v + alpha*r1*u*v^2 + u*(r2*v - alpha)" }
        diffusion [{ name: "u" formula: "D1*D2" }, { name: "v" formula: "D2" }]
        parameters [{ name: "D1" value: 0.516 }, { name: "D2" value: 2 },
                    { name: "alpha" value: 0.899 }, { name: "beta" value: -0.91 },
                    { name: "r1" value: 3.5 }, { name: "r2" value: 0 }]
        simulate {
          grid: 50 spacing: 1 duration: 10000 frames: 101 method: EULER dt: 0.05
          start [{ name: "u" formula: "0" }, { name: "v" formula: "0" }]
          noise: 0.05
        })spec"},
      {"fitzhugh-nagumo", R"spec(
        equations { name: "u" formula: "u - u^3/3 - v + I" }
        equations { name: "v" formula: "epsilon*(u + a - b*v)" }
        diffusion [{ name: "u" formula: "Du" }, { name: "v" formula: "Dv" }]
        parameters [{ name: "I" value: 0.5 }, { name: "a" value: 0.7 }, { name: "b" value: 0.8 },
                    { name: "epsilon" value: 0.08 }, { name: "Du" value: 1 },
                    { name: "Dv" value: 1 }]
        simulate {
          grid: 64 spacing: 1 duration: 200 frames: 1001 start_scale: [0.5, 1.5] noise: 0.02
        })spec"},
      {"gierer-meinhardt", R"spec(
        equations { name: "u" formula: "a - b*u + u^2/v" }
        equations { name: "v" formula: "u^2 - v" }
        diffusion [{ name: "u" formula: "Du" }, { name: "v" formula: "Dv" }]
        parameters [{ name: "a" value: 0.1 }, { name: "b" value: 1 },
                    { name: "Du" value: 1 }, { name: "Dv" value: 20 }]
        simulate {
          grid: 64 spacing: 1 duration: 200 frames: 101
          start [{ name: "u" formula: "(a + 1)/b" }, { name: "v" formula: "((a + 1)/b)^2" }]
          relative_noise: 0.05
        })spec"},
      // Noise alone always decays to (1, 0), so the initial state is seeded.
      {"gray-scott", R"spec(
        equations { name: "u" formula: "F*(1 - u) - u*v^2" }
        equations { name: "v" formula: "u*v^2 - (F + k)*v" }
        diffusion [{ name: "u" formula: "Du" }, { name: "v" formula: "Dv" }]
        parameters [{ name: "F" value: 0.05 }, { name: "k" value: 0.063 },
                    { name: "Du" value: 0.25 }, { name: "Dv" value: 0.125 }]
        simulate {
          grid: 64 spacing: 1.5 duration: 4500 frames: 101 method: EULER dt: 1
          start [{ name: "u" formula: "1" }, { name: "v" formula: "0" }]
          squares {
            count: 6 side: [6, 10]
            values [{ name: "u" formula: "0.5" }, { name: "v" formula: "0.25" }]
          }
          noise: 0.01 start_minimum: 0
        })spec"},
      // The chlorite-iodide-malonic acid reaction; `sigma` measures the starch.
      {"lengyel-epstein", R"spec(
        equations { name: "u" formula: "a - u - 4*u*v/(1 + u^2)" }
        equations { name: "v" formula: "sigma*b*(u - u*v/(1 + u^2))" }
        diffusion [{ name: "u" formula: "1" }, { name: "v" formula: "sigma*c" }]
        parameters [{ name: "a" value: 12 }, { name: "b" value: 0.3 }, { name: "c" value: 1 },
                    { name: "sigma" value: 20 }]
        simulate {
          grid: 64 spacing: 0.75 duration: 200 frames: 101
          start [{ name: "u" formula: "a/5" }, { name: "v" formula: "1 + (a/5)^2" }]
          relative_noise: 0.05
        })spec"},
      // The Belousov-Zhabotinsky reaction, in Tyson and Fife's two variables.
      {"oregonator", R"spec(
        equations { name: "u" formula: "(u - u^2 - f*v*(u - q)/(u + q))/epsilon" }
        equations { name: "v" formula: "u - v" }
        diffusion [{ name: "u" formula: "Du" }, { name: "v" formula: "Dv" }]
        parameters [{ name: "f" value: 1 }, { name: "q" value: 0.01 },
                    { name: "epsilon" value: 0.1 }, { name: "Du" value: 1 },
                    { name: "Dv" value: 0.6 }]
        simulate {
          grid: 64 spacing: 0.5 duration: 20 frames: 1001
          start [{ name: "u" formula: "(1 - f - q + sqrt((1 - f - q)^2 + 4*q*(1 + f)))/2" },
                 { name: "v" formula: "(1 - f - q + sqrt((1 - f - q)^2 + 4*q*(1 + f)))/2" }]
          start_scale: [0.5, 1.5] relative_noise: 0.05
        })spec"},
      {"schnakenberg", R"spec(
        equations { name: "u" formula: "a - u + u^2*v" }
        equations { name: "v" formula: "b - u^2*v" }
        diffusion [{ name: "u" formula: "Du" }, { name: "v" formula: "Dv" }]
        parameters [{ name: "a" value: 0.1 }, { name: "b" value: 0.9 },
                    { name: "Du" value: 1 }, { name: "Dv" value: 20 }]
        simulate {
          grid: 64 spacing: 1 duration: 200 frames: 101
          start [{ name: "u" formula: "a + b" }, { name: "v" formula: "b/(a + b)^2" }]
          relative_noise: 0.05
        })spec"},
      // One unit of time is one Glauber sweep. With J = 2 the critical temperature is 4.538.
      {"ising", R"spec(
        ising: true
        parameters [{ name: "T" value: 4.5 }, { name: "J" value: 2 }]
        simulate { grid: 64 duration: 100 frames: 101 start { name: "spin" formula: "0" } noise: 1 })spec"},
  };
  return builtins;
}

}  // namespace

std::vector<std::string> ListBuiltinSystems() {
  std::vector<std::string> names;
  for (const auto& [name, text] : GetBuiltinTexts()) names.push_back(name);
  return names;
}

absl::StatusOr<v1::SystemSpec> GetBuiltinSystem(const std::string& name) {
  const auto found = GetBuiltinTexts().find(name);
  if (found == GetBuiltinTexts().end()) {
    return MakeInvalidArgumentError("there is no built-in system \"{}\"; there are {}", name,
                                    absl::StrJoin(ListBuiltinSystems(), ", "));
  }
  v1::SystemSpec spec;
  if (!google::protobuf::TextFormat::ParseFromString(found->second, &spec)) {
    return absl::InternalError("the built-in system " + name + " is malformed");
  }
  spec.set_name(name);
  return spec;
}

}  // namespace onset
