#pragma once

#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <thread>

#include "fasttts/gradients/rendezvous.hpp"

namespace fasttts::detail {

/// Each rank keeps one file, with a random name for this run, the names that it has seen in the
/// others' files, and its bytes. A file that has my name was written after I chose it, so it cannot
/// be left over from an earlier run. No clock is trusted, and nothing need be cleaned up.
class FolderExchange {
 public:
  explicit FolderExchange(const Rendezvous& rendezvous)
      : folder_(rendezvous.folder), ranks_(rendezvous.ranks), timeout_(rendezvous.timeout) {}

  std::vector<std::string> operator()(const std::string& own) {
    ++round_;
    const auto deadline = std::chrono::steady_clock::now() + timeout_;
    const std::size_t header = name_size * ranks_.size;
    const std::string name = new_name();
    std::string names(header, '-');
    names.replace(name_size * ranks_.rank, name_size, name);
    std::vector<std::string> all(ranks_.size);
    std::vector<bool> is_fresh(ranks_.size);
    for (std::string written;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
      int missing = -1;
      for (int rank = 0; rank < ranks_.size; ++rank) {
        const std::string text = rank == ranks_.rank ? names + own
                                 : is_fresh[rank]    ? ""
                                                     : read(rank);
        if (text.size() >= header) {
          names.replace(name_size * rank, name_size, text, name_size * rank, name_size);
          is_fresh[rank] = text.compare(name_size * ranks_.rank, name_size, name) == 0;
          all[rank] = text.substr(header);
        }
        if (!is_fresh[rank]) missing = rank;
      }
      if (names != written) write((written = names) + own);
      if (missing < 0) return all;
      if (std::chrono::steady_clock::now() > deadline) {
        fail<DeviceError>("Rendezvous", "rank ", missing, " of ", ranks_.size, " did not come to ",
                          folder_.string(), " within ", timeout_.count(), " ms");
      }
    }
  }

 private:
  static constexpr std::size_t name_size = 16;

  static std::string new_name() {
    std::random_device source;
    std::string name(name_size, 'a');
    for (char& letter : name) letter = static_cast<char>('a' + source() % 26);
    return name;
  }

  std::filesystem::path path_of(int rank) const {
    return folder_ / ("round-" + std::to_string(round_) + "-rank-" + std::to_string(rank) + "-of-" +
                      std::to_string(ranks_.size));
  }

  std::string read(int rank) const {
    std::ifstream file(path_of(rank), std::ios::binary);
    return {std::istreambuf_iterator<char>(file), {}};
  }

  void write(const std::string& text) const {
    const std::filesystem::path partial = path_of(ranks_.rank).concat(".partial");
    std::error_code error;
    std::filesystem::create_directories(folder_, error);
    std::ofstream file(partial, std::ios::binary);
    file << text;
    file.close();
    if (!file && !error) error = {errno, std::generic_category()};
    if (!error) std::filesystem::rename(partial, path_of(ranks_.rank), error);
    if (error) fail("Rendezvous", "cannot write in ", folder_.string(), ": ", error.message());
  }

  std::filesystem::path folder_;
  Ranks ranks_;
  std::chrono::milliseconds timeout_;
  int round_ = 0;
};

/// Checks the rendezvous, and returns its way to exchange.
inline Exchange exchange_of(const Check& check, const Rendezvous& rendezvous) {
  const int size = rendezvous.ranks.size;
  check.range("the number of ranks", size, 1, 1 << 20);
  check.range("rank", rendezvous.ranks.rank, 0, size - 1);
  check.range("the time-out in ms", rendezvous.timeout.count(), 1, INT32_MAX);
  if (size == 1) return [](const std::string& own) { return std::vector{own}; };
  check.that(rendezvous.folder.empty() == static_cast<bool>(rendezvous.exchange),
             "give a folder or an exchange, and not both");
  if (!rendezvous.exchange) return FolderExchange(rendezvous);
  return [check, size, exchange = rendezvous.exchange](const std::string& own) {
    std::vector<std::string> all = exchange(own);
    check.that(static_cast<int>(all.size()) == size, "the exchange gave ", all.size(),
               " entries for ", size, " ranks");
    return all;
  };
}

}  // namespace fasttts::detail
