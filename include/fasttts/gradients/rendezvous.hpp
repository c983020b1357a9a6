// How ranks learn who they are, and find each other.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <vector>

#include "fasttts/core/error.hpp"

namespace fasttts {

struct Ranks {
  int rank = 0;
  int size = 1;
  int local_rank = 0;  ///< Among those on this machine: the GPU to use

  /// From torchrun, Open MPI's or MPICH's mpirun, or srun. With none of them it is a world of one.
  /// Throws `Error` if the variables make no sense.
  static Ranks from_environment();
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

#include "fasttts/gradients/detail/rendezvous.hpp"
