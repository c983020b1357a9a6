// Files for tests: real recordings, which are not in the repository, and scratch folders.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <string>

namespace test {

/// Holds ljspeech/metadata.csv, with the first 24 clips of LJ Speech. CMake sets the variable, and
/// disables the suite "data" if there is no such folder.
inline std::filesystem::path data_folder() {
  const char* folder = std::getenv("FASTTTS_TEST_DATA");
  if (folder == nullptr) throw std::runtime_error("FASTTTS_TEST_DATA is not set");
  return folder;
}

class TemporaryFolder {
 public:
  TemporaryFolder() {
    std::string name = std::filesystem::temp_directory_path() / "fasttts-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make " + name);
    path_ = name;
  }
  ~TemporaryFolder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace test
