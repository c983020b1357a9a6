#include "common/clip_files.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <system_error>

#include "common/files.hpp"

namespace example {
namespace {

bool is_about_the_name(std::error_code error) {
  using std::errc;
  return error == errc::filename_too_long || error == errc::not_a_directory ||
         error == errc::is_a_directory || error == errc::illegal_byte_sequence ||
         error == errc::invalid_argument;
}

}  // namespace

bool ClipFiles::write(const std::filesystem::path& folder, const std::string& id,
                      const std::string& extension, const std::string& contents) {
  const auto skip = [&](const std::string& reason) {
    report_.skip(id, reason);
    return false;
  };
  if (id.find('\0') != std::string::npos) return skip("its id has a null character");
  const std::filesystem::path name(id + extension);
  if (name.is_absolute() || std::count(name.begin(), name.end(), "..") > 0)
    return skip("its files would be outside the output folder");

  const std::filesystem::path path = folder / name;
  struct stat file {};
  if (lstat(path.c_str(), &file) == 0) {
    const auto owner = owners_.find({file.st_dev, file.st_ino});
    if (owner != owners_.end())
      return skip("it would replace " + path.string() + ", which is the file of " + owner->second);
  }
  prepare_folder(folder);
  try {
    prepare_folder(path.parent_path());
    write_file(path, contents);
  } catch (const std::system_error& error) {
    if (!is_about_the_name(error.code())) throw;
    return skip(error.what());
  }
  if (lstat(path.c_str(), &file) == 0) owners_[{file.st_dev, file.st_ino}] = id;
  return true;
}

}  // namespace example
