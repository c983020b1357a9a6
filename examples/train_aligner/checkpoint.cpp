#include "train_aligner/checkpoint.hpp"

#include <fstream>
#include <stdexcept>
#include <string_view>

#include "common/files.hpp"

namespace trainer {
namespace {

std::string_view bytes_of(const std::vector<float>& state) {
  return {reinterpret_cast<const char*>(state.data()), state.size() * sizeof(float)};
}

/// All that follows the first line.
std::string body_of(const Checkpoint& checkpoint) {
  return (std::to_string(checkpoint.steps) + "\n" + checkpoint.loader.to_string() + "\n")
      .append(bytes_of(checkpoint.state));
}

std::uint64_t hash_of(const std::string& body) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : body) hash = (hash ^ byte) * 0x100000001b3;
  return hash;
}

}  // namespace

void save(const std::filesystem::path& path, const Checkpoint& checkpoint) {
  const std::string body = body_of(checkpoint);
  const std::string head = "fasttts-aligner " + std::to_string(Checkpoint::version) + " " +
                           std::to_string(hash_of(body)) + "\n";
  example::write_file(path, head + body, example::Durability::on_disk);
}

std::optional<Checkpoint> load(const std::filesystem::path& path, std::int64_t floats) {
  if (!std::filesystem::exists(path)) return {};
  const auto require = [&](bool holds, const std::string& complaint) {
    if (!holds) throw std::runtime_error(path.string() + " " + complaint);
  };
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "cannot be read");
  char name[17] = {};
  int version = 0;
  file.read(name, 16) >> version;
  require(file && std::string_view(name) == "fasttts-aligner ", "is not this trainer's checkpoint");
  require(version == Checkpoint::version, "has version " + std::to_string(version) +
                                              ", but this release reads version " +
                                              std::to_string(Checkpoint::version));
  Checkpoint checkpoint{0, {}, std::vector<float>(floats)};
  std::uint64_t hash = 0;
  char loader[256] = {};
  (file >> hash >> checkpoint.steps).ignore(1).getline(loader, sizeof loader);
  file.read(reinterpret_cast<char*>(checkpoint.state.data()), floats * 4);
  require(file.good(), "is cut short or damaged");
  checkpoint.loader = fasttts::LoaderState::parse(loader);
  require(hash == hash_of(body_of(checkpoint)), "is cut short or damaged");
  return checkpoint;
}

}  // namespace trainer
