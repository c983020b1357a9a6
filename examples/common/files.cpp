#include "common/files.hpp"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

namespace example {

void prepare_folder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK) != 0) error = {errno, std::generic_category()};
  if (error) throw std::system_error(error, "cannot write in " + folder.string());
}

void write_file(const std::filesystem::path& path, const std::string& contents,
                Durability durability) {
  const std::filesystem::path partial = path.string() + ".partial";
  std::FILE* file = std::fopen(partial.c_str(), "wb");
  const bool written = file != nullptr &&
                       std::fwrite(contents.data(), 1, contents.size(), file) == contents.size() &&
                       std::fflush(file) == 0 &&
                       (durability == Durability::cached || fsync(fileno(file)) == 0);
  if (file == nullptr || std::fclose(file) != 0 || !written ||
      std::rename(partial.c_str(), path.c_str()) != 0) {
    const int cause = errno;
    std::remove(partial.c_str());
    throw std::system_error(cause, std::generic_category(), "cannot write " + path.string());
  }
}

}  // namespace example
