#include "common/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace example {

void prepare_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw std::system_error(error, "cannot write in " + folder.string());
}

void write_file(const std::filesystem::path& path, const std::string& contents) {
  const std::filesystem::path partial = path.string() + ".partial";
  std::ofstream file(partial, std::ios::binary);
  file << contents;
  file.close();
  if (!file) {
    const int cause = errno;
    std::filesystem::remove(partial);
    throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
  }
  std::filesystem::rename(partial, path);
}

}  // namespace example
