#pragma once

#include <fasttts/data/corpus.hpp>
#include <string>
#include <vector>

#include "common/report.hpp"

namespace example {

/// A bad row is reported and skipped, and so is one whose id is taken, since results go by id.
std::vector<fasttts::Clip> read_list(const std::string& list, const fasttts::CorpusOptions& options,
                                     Report& report);

/// Adds --format, --columns and --root to a CLI11 program.
template <class App>
void add_list_options(App& app, fasttts::CorpusOptions& options) {
  std::string formats;
  for (const char* format : fasttts::corpus_formats) formats += std::string(" ") + format;
  app.add_option("--format", options.format,
                 "The list's format, if it has more than one reading:" + formats)
      ->type_name("NAME");
  app.add_option("--columns", options.columns,
                 "What each column of any other list holds, as path,_,text. With a header, its "
                 "names, as path=file,text=sentence")
      ->delimiter(',')
      ->type_name("FIELDS");
  app.add_option("--root", options.root, "The folder that the list's paths start from")
      ->type_name("DIR");
}

}  // namespace example
