// Meeting, and the network.
#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>

#include <fasttts/gradients/detail/folder_exchange.hpp>
#include <map>

#include "gradients/model.hpp"

namespace test {
namespace {

using fasttts::Ranks;
using fasttts::detail::FolderExchange;
using namespace std::chrono_literals;
using Strings = std::vector<std::string>;

std::vector<int> ranks_under(const std::map<std::string, std::string>& variables) {
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  const std::shared_ptr<void> restore(nullptr, [&](void*) {
    for (const auto& [name, value] : variables) unsetenv(name.c_str());
  });
  const Ranks found = Ranks::from_environment();
  return {found.rank, found.size, found.local_rank};
}

TEST_CASE("rendezvous: each launcher's variables") {
  const std::vector expected{5, 8, 1};
  CHECK(ranks_under({{"RANK", "5"}, {"WORLD_SIZE", "8"}, {"LOCAL_RANK", "1"}}) == expected);
  CHECK(ranks_under({{"OMPI_COMM_WORLD_RANK", "5"},
                     {"OMPI_COMM_WORLD_SIZE", "8"},
                     {"OMPI_COMM_WORLD_LOCAL_RANK", "1"}}) == expected);
  CHECK(
      ranks_under({{"SLURM_PROCID", "5"}, {"SLURM_STEP_NUM_TASKS", "8"}, {"SLURM_LOCALID", "1"}}) ==
      expected);
  CHECK(ranks_under({{"PMI_RANK", "5"}, {"PMI_SIZE", "8"}, {"MPI_LOCALRANKID", "1"}}) == expected);
  CHECK(ranks_under({{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}}) == std::vector{0, 1, 0});
  CHECK_ERROR(ranks_under({{"WORLD_SIZE", "8"}}), "but RANK is not");
  CHECK_ERROR(ranks_under({{"WORLD_SIZE", "8"}, {"RANK", "8"}}),
              "RANK is 8, but must be from 0 to 7");
  CHECK_ERROR(ranks_under({{"WORLD_SIZE", "two"}}), "WORLD_SIZE is \"two\"");
}

TEST_CASE("rendezvous: what an earlier run left in the folder is never believed") {
  const TemporaryFolder folder;
  const auto exchange = [&](int rank, const std::string& own, std::chrono::milliseconds timeout) {
    return FolderExchange({{rank, 2}, folder / "meet", {}, timeout})(own);
  };
  for (const std::string run : {"old", "new"}) {
    std::future<Strings> early = std::async(std::launch::async, exchange, 1, run + "1", 20s);
    CHECK(early.wait_for(50ms) == std::future_status::timeout);
    CHECK(exchange(0, run + "0", 20s) == Strings{run + "0", run + "1"});
    CHECK(early.get() == Strings{run + "0", run + "1"});
  }
  CHECK_ERROR(exchange(0, "alone", 50ms), "rank 1 of 2 did not come");
}

TEST_CASE("rendezvous: by a callback") {
  const TemporaryFolder folder;
  const auto rank_of = [&](int rank) {
    const fasttts::Exchange callback = FolderExchange({{rank, 2}, folder / ""});
    const auto world = fasttts::gloo_communicator({{rank, 2}, "", callback});
    Model model({1}, *world);
    model.step();
    return model.report();
  };
  std::future<std::string> other = std::async(std::launch::async, rank_of, 1);
  Model::check({rank_of(0), other.get()}, 2e-7);
}

TEST_CASE("rendezvous: bad arguments are named") {
  CHECK_ERROR(fasttts::gloo_communicator({{0, 2}}), "give a folder or an exchange");
  CHECK_ERROR(fasttts::gloo_communicator({{2, 2}, "."}), "rank is 2");
  CHECK_ERROR(fasttts::gloo_communicator({{0, 2}, "/dev/null/meet"}),
              "cannot write in /dev/null/meet");
  CHECK_ERROR(
      fasttts::gloo_communicator({{0, 2}, "", [](const std::string&) { return Strings(); }}),
      "gave 0 entries for 2 ranks");
  CHECK_ERROR(fasttts::gloo_communicator({}, "absent0"), "no network interface \"absent0\"");
}

TEST_CASE("gloo: ranks on one host use only loopback") {
  // Each of this process's sockets must have the local address 127.0.0.1.
  const auto addresses = [](Where where, Communicator& world) {
    const Model connected(where, world);
    std::string found;
    for (int descriptor = 3; descriptor < 256; ++descriptor) {
      sockaddr_in address{};
      socklen_t size = sizeof address;
      if (getsockname(descriptor, reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
          address.sin_family == AF_UNIX)
        continue;
      found = address.sin_family == AF_INET && address.sin_addr.s_addr == htonl(INADDR_LOOPBACK) &&
                      found != "other"
                  ? "loopback"
                  : "other";
    }
    const Model still_connected(where, world);  // A peer that left early would close our socket.
    return found;
  };
  CHECK(World{2}.run(addresses) == Strings{"loopback", "loopback"});
}

TEST_CASE("gloo: a write to a dead peer cannot end the process") {
  // A rank's other threads are all the communicator's, and each must block SIGPIPE.
  const auto masks = [](Where where, Communicator& world) {
    const Model connected(where, world);
    std::string found;
    for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
      std::ifstream status(task.path() / "status");
      std::string word;
      while (status >> word && word != "SigBlk:") {
      }
      std::uint64_t mask = 0;
      status >> std::hex >> mask;
      found += (mask >> (SIGPIPE - 1) & 1) != 0 ? "blocked " : "open ";
    }
    return found;
  };
  CHECK(World{2}.run(masks) == Strings(2, "open blocked blocked "));
}

TEST_CASE("gloo: between two network namespaces" * doctest::test_suite("namespaces")) {
  const std::string name = "fasttts-" + std::to_string(getpid()) + "-";
  const auto shell = [&](const std::string& script) {
    // NOLINTNEXTLINE(bugprone-command-processor): the scripts are this test's own.
    return std::system(("n=" + name + "; " + script).c_str()) == 0;
  };
  const bool made = shell(
      "set -e; ip netns add ${n}0; ip netns add ${n}1;"
      "ip link add wire netns ${n}0 type veth peer name wire netns ${n}1;"
      "for i in 0 1; do ip -n $n$i address add 10.213.0.1$i/24 dev wire; ip -n $n$i link set wire "
      "up; done");
  const auto enter = [&](int rank) {
    if (setns(open(("/var/run/netns/" + name + std::to_string(rank)).c_str(), O_RDONLY),
              CLONE_NEWNET) != 0)
      throw std::runtime_error("cannot enter the namespace");
  };
  const auto step = [](Where where, Communicator& world) {
    Model model(where, world);
    model.step();
    return model.report();
  };
  const Strings reports = made ? World{2, 20s, enter, "wire"}.run(step) : Strings();
  shell("ip netns delete ${n}0; ip netns delete ${n}1");
  if (!made) MESSAGE("not run: network namespaces cannot be made here");
  Model::check(reports, 2e-7);
}

}  // namespace
}  // namespace test
