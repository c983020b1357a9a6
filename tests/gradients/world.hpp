// Runs a function on several ranks: processes on Gloo, or threads with a GPU each on NCCL.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fasttts/gradients/gloo.hpp>
#include <fasttts/gradients/nccl.hpp>
#include <fstream>
#include <future>

#include "support/backend.hpp"
#include "support/data.hpp"

namespace test {

using Communicator = fasttts::Communicator<Space>;

/// It must not use doctest. What it returns, or the message of what it throws, is its report.
using RankBody = std::function<std::string(Where, Communicator&)>;

struct World {
  int size;
  std::chrono::milliseconds timeout{20000};
  std::function<void(int rank)> prepare = [](int) {};
  std::string interface {};

  std::string report_of(int rank, const std::string& folder, const RankBody& body) const try {
    prepare(rank);
    const fasttts::Rendezvous rendezvous{{rank, size, rank}, folder, {}, timeout};
#ifdef FASTTTS_TEST_CUDA
    fasttts::detail::set_device(rank);
    return body({}, *fasttts::nccl_communicator(rendezvous));
#else
    return body({1}, *fasttts::gloo_communicator(rendezvous, interface));
#endif
  } catch (const std::exception& error) {
    return error.what();
  }

  /// Returns each rank's report, or none if there are too few GPUs.
  std::vector<std::string> run(const RankBody& body) const {
    const TemporaryFolder folder;
    std::vector<std::string> reports;
#ifdef FASTTTS_TEST_CUDA
    if (fasttts::cuda_device_count() < size) {
      MESSAGE("not run: it needs ", size, " GPUs");
      return {};
    }
    std::vector<std::future<std::string>> ranks(size);
    for (int rank = 0; rank < size; ++rank)
      ranks[rank] = std::async(std::launch::async,
                               [&, rank] { return report_of(rank, folder / "meet", body); });
    reports.reserve(size);
    for (auto& rank : ranks) reports.push_back(rank.get());
#else
    std::vector<pid_t> ranks(size);
    for (int rank = 0; rank < size; ++rank) {
      ranks[rank] = fork();
      if (ranks[rank] != 0) continue;
      alarm(60);
      const std::string report = report_of(rank, folder / "meet", body);
      std::ofstream(folder / std::to_string(rank), std::ios::binary) << report;
      _exit(0);
    }
    for (int rank = 0; rank < size; ++rank) {
      int status = 0;
      waitpid(ranks[rank], &status, 0);
      std::ifstream file(folder / std::to_string(rank), std::ios::binary);
      reports.push_back(status == 0 ? std::string(std::istreambuf_iterator<char>(file), {})
                                    : "ended by signal " + std::to_string(WTERMSIG(status)));
    }
#endif
    return reports;
  }
};

/// Ends a rank early: a process is killed, and a thread returns.
inline std::string die() {
  if (std::is_same_v<Space, fasttts::Host>) raise(SIGKILL);
  return "left";
}

}  // namespace test
