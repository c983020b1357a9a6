// The definitions for <fasttts/gradients/rendezvous.hpp>.
#pragma once

#include <charconv>
#include <cstdlib>
#include <cstring>

#include "fasttts/core/detail/check.hpp"
#include "fasttts/gradients/rendezvous.hpp"

namespace fasttts {
namespace detail {

inline int environment_integer(const char* name, int low, int high) {
  const detail::Check check("Ranks::from_environment");
  const char* text = std::getenv(name);
  check.that(text != nullptr, "the world's size is set, but ", name, " is not");
  int value = 0;
  const auto [end, error] = std::from_chars(text, text + std::strlen(text), value);
  check.that(error == std::errc() && *end == '\0', name, " is \"", text,
             "\", which is not a number");
  check.range(name, value, low, high);
  return value;
}

}  // namespace detail

inline Ranks Ranks::from_environment() {
  constexpr const char* launchers[][3] = {
      {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
      {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
      // Not SLURM_NTASKS, which a batch script has even when it starts one process.
      {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
      {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"}};
  Ranks found;
  for (const auto& [rank_name, size_name, local_name] : launchers) {
    if (std::getenv(size_name) == nullptr) continue;
    found.size = detail::environment_integer(size_name, 1, 1 << 20);
    found.rank = detail::environment_integer(rank_name, 0, found.size - 1);
    found.local_rank = std::getenv(local_name) != nullptr
                           ? detail::environment_integer(local_name, 0, found.size - 1)
                           : 0;
    // One launcher may run inside another's single task.
    if (found.size > 1) break;
  }
  return found;
}

}  // namespace fasttts
