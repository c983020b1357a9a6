#pragma once

#include <filesystem>
#include <string>

namespace example {

/// Makes the folder if need be, and throws unless files can be made in it.
void prepare_folder(const std::filesystem::path& folder);

/// `on_disk` survives a loss of power too, and takes longer.
enum class Durability { cached, on_disk };

/// Replaces a file whole or not at all.
void write_file(const std::filesystem::path& path, const std::string& contents,
                Durability durability = Durability::cached);

}  // namespace example
