#pragma once

#include <sys/types.h>

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "common/report.hpp"

namespace example {

/// Writes files that are named by clips' ids, in which "/" makes a folder.
class ClipFiles {
 public:
  explicit ClipFiles(Report& report) : report_(report) {}

  /// Writes `folder`/`id``extension`. It reports the clip as skipped and returns false if the file
  /// would be outside the folder, cannot have that name, or was written for another clip. Any other
  /// failure, such as a full disk, throws.
  bool write(const std::filesystem::path& folder, const std::string& id,
             const std::string& extension, const std::string& contents);

 private:
  Report& report_;

  /// By device and inode, since links, "./" and disks that ignore case give a file many names.
  std::map<std::pair<dev_t, ino_t>, std::string> owners_;
};

}  // namespace example
