// Starts ranks on this machine, for programs that have no launcher.
#pragma once

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <fasttts/gradients/rendezvous.hpp>
#include <filesystem>
#include <vector>

namespace example {

/// Calls `train(rendezvous)`, and returns an exit code.
template <class Train>
int run_rank(const fasttts::Rendezvous& rendezvous, Train train) try {
  train(rendezvous);
  return 0;
} catch (const std::exception& error) {
  if (rendezvous.ranks.size == 1) {
    std::fprintf(stderr, "Error: %s\n", error.what());
  } else {
    std::fprintf(stderr, "Error on rank %d: %s\n", rendezvous.ranks.rank, error.what());
  }
  return 1;
}

/// The same in `size` processes, which end if this one or each other does. Call it before any use
/// of CUDA, which does not survive a fork.
template <class Train>
int run_local_ranks(int size, Train train) {
  std::string folder = std::filesystem::temp_directory_path() / "fasttts-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr) return std::perror(folder.c_str()), 1;
  std::vector<pid_t> children;
  bool has_failed = false;
  for (int rank = 0; rank < size && !has_failed; ++rank) {
    const pid_t child = fork();
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      std::exit(run_rank({{rank, size, rank}, folder}, train));
    }
    has_failed = child < 0;
    has_failed ? std::perror("fork") : children.push_back(child);
  }
  while (!children.empty()) {
    if (has_failed) {
      for (const pid_t child : children) kill(child, SIGTERM);
    }
    int status = 0;
    const pid_t ended = wait(&status);
    children.erase(std::remove(children.begin(), children.end(), ended), children.end());
    if (!has_failed && WIFSIGNALED(status))
      std::fprintf(stderr, "Error: a rank was ended by signal %d\n", WTERMSIG(status));
    has_failed = has_failed || status != 0;
  }
  std::filesystem::remove_all(folder);
  return has_failed ? 1 : 0;
}

}  // namespace example
