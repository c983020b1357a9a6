#include "common/corpus.hpp"

#include <set>

namespace example {

std::vector<fasttts::Clip> read_list(const std::string& list, const fasttts::CorpusOptions& options,
                                     Report& report) {
  fasttts::Corpus corpus = fasttts::read_corpus(
      list, {options.format, options.root, fasttts::OnError::skip, options.columns});
  for (const std::string& warning : corpus.warnings) report.warn(list, warning);
  for (const std::string& row : corpus.skipped) report.skip("a row", row);
  std::vector<fasttts::Clip> clips;
  std::set<std::string> ids;
  for (fasttts::Clip& clip : corpus.clips) {
    if (ids.insert(clip.id).second) {
      clips.push_back(std::move(clip));
    } else {
      report.skip(clip.id, "an earlier row has the same id");
    }
  }
  return clips;
}

}  // namespace example
