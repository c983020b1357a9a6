#include "forced_aligner/output.hpp"

#include <nlohmann/json.hpp>

#include "common/text.hpp"

namespace aligner {

std::string durations_jsonl(const std::vector<Clip>& clips) {
  std::string lines;
  for (const Clip& clip : clips) {
    std::vector<std::string> tokens;
    for (const char32_t token : clip.tokens) tokens.push_back(to_utf8({&token, 1}));
    const nlohmann::ordered_json row{
        {"id", clip.id}, {"tokens", tokens}, {"durations", clip.durations}};
    lines += row.dump() + "\n";
  }
  return lines;
}

}  // namespace aligner
