// How ranks learn who they are, and find each other.
#pragma once

#include <charconv>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "fasttts/core/detail/check.hpp"

namespace fasttts {

struct Ranks {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  ///< Among those on this machine: the GPU to use

  /// From torchrun, Open MPI's or MPICH's mpirun, or srun. With none of them it is a world of one.
  /// Throws `Error` if the variables make no sense.
  static Ranks from_environment() {
    constexpr const char* launchers[][3] = {
        {"RANK", "WORLD_SIZE", "LOCAL_RANK"},
        {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"},
        // Not SLURM_NTASKS, which a batch script has even when it starts one process.
        {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID"},
        {"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID"}};
    Ranks found;
    for (const auto& [rank_name, size_name, local_name] : launchers) {
      if (std::getenv(size_name) == nullptr) continue;
      found.size = number(size_name, 1, 1 << 20);
      found.rank = number(rank_name, 0, found.size - 1);
      found.local_rank =
          std::getenv(local_name) != nullptr ? number(local_name, 0, found.size - 1) : 0;
      // One launcher may run inside another's single task.
      if (found.size > 1) break;
    }
    return found;
  }

 private:
  static int number(const char* name, int low, int high) {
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
};

/// Gives this rank's bytes to all, and returns every rank's in order, as MPI_Allgather would. It is
/// called a few times while a communicator is made.
using Exchange = std::function<std::vector<std::string>(const std::string& own)>;

struct Rendezvous {
  Ranks ranks;

  /// A folder that every rank can see, and that no other running job uses. What an earlier run left
  /// there does no harm.
  std::string folder{};
  Exchange exchange{};  ///< In place of the folder

  /// For meeting, and then for each collective. Allow for a rank that is saving or validating.
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
};

}  // namespace fasttts
