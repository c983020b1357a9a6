#include "fasttts/data/corpus.hpp"

#include "data/formats.hpp"
#include "fasttts/core/detail/check.hpp"

namespace fasttts {
namespace {

namespace fs = std::filesystem;
using namespace detail;

template <class Words>
std::string joined(const Words& words) {
  std::string all;
  for (const std::string_view word : words) all.append(all.empty() ? "" : ", ").append(word);
  return all;
}

/// The user's columns: either a field for each place, or a name for each field.
Clips read_named(const ListFile& list, const std::vector<std::string>& columns) {
  const Check check("read_corpus");
  Places places{};
  Names names;
  names.are_required = true;
  const bool has_names = columns[0].find('=') != std::string::npos;
  for (std::size_t place = 0; place < columns.size(); ++place) {
    const std::size_t sign = columns[place].find('=');
    check.that(has_names == (sign != std::string::npos),
               "columns must give a header's name for every field, or for none");
    const std::string name = lowered(trimmed(columns[place].substr(0, sign)));
    if (!has_names && (name.empty() || name == "_")) continue;
    const auto field = static_cast<std::size_t>(
        std::find(field_names.begin(), field_names.end(), name) - field_names.begin());
    check.that(field < field_names.size(), "columns has \"", name, "\", but the fields are ",
               joined(field_names), ", and _ is a column to ignore");
    check.that(!places[field], "columns has ", name, " twice");
    places[field] = place;
    if (has_names) names[field] = {std::string(trimmed(columns[place].substr(sign + 1)))};
  }
  check.that(places(Field::path) || places(Field::id), "columns has neither a path nor an id");
  // A text may start with a brace, as ARPAbet does, but not with a brace and a quote.
  if (!has_names &&
      list.most_lines([](std::string_view line) { return line.rfind("{\"", 0) == 0; }))
    list.refuse(" is JSON: name the columns as its keys do, such as text=sentence");
  if (!has_names) return read_columns(list, places, columns.size());
  return is_json(list) ? read_json(list, names)
                       : read_under_header(list, names, Quotes::must_close);
}

Clips read_format(const ListFile& list, const std::string& format) {
  if (format == "paths") return read_paths(list);
  if (format == "jsut") return read_jsut(list);
  if (format.rfind("aishell3", 0) == 0) return read_aishell3(list, format == "aishell3_pinyin");
  if (format == "lhotse") return read_lhotse(list);
  if (format == "text_files") list.refuse(" is a file, but the format text_files needs a folder");
  const Names names = names_for(format);
  if (format == "nemo" || (format == "audiofolder" && is_json(list))) return read_json(list, names);
  if (format == "coqui" || format == "audiofolder" || format == "table")
    return read_under_header(list, names, Quotes::must_close);
  // Common Voice quotes nothing. A header over one of the other formats says what its columns are.
  if (format == "common_voice" || has_header(list, names))
    return read_under_header(list, names,
                             format == "piper" ? Quotes::always : Quotes::where_needed);
  return read_columns(list, format);
}

void read_list(const fs::path& path, const CorpusOptions& options, RowFaults& faults,
               Corpus& corpus) {
  std::string& format = corpus.format;
  if (format.empty() && !options.columns.empty()) format = "table";
  if (format.empty() && path.extension() == ".scp") format = "kaldi";
  if (format == "kaldi" && options.columns.empty()) {
    corpus.clips = read_kaldi(path, faults);
  } else {
    const ListFile list(path, faults);
    if (format.empty()) format = guess_format(list, options.root);
    corpus.clips =
        options.columns.empty() ? read_format(list, format) : read_named(list, options.columns);
  }
  resolve_paths(corpus.clips, format, path, options.root);
}

void check_options(const Check& check, const std::string& path, const CorpusOptions& options) {
  check.that(!path.empty() && path.find('\0') == std::string::npos,
             "the path is empty, or has a NUL character");
  check.that(options.root.empty() || fs::is_directory(options.root), "root is ", options.root,
             ", which is not a folder");
  check.that(options.format.empty() || std::count(std::begin(corpus_formats),
                                                  std::end(corpus_formats), options.format) > 0,
             "format is \"", options.format, "\", but must be one of ", joined(corpus_formats));
  check.that(options.columns.empty() || !fs::is_directory(path), path,
             " is a folder, but columns are those of a list");
}

}  // namespace

Corpus read_corpus(const std::string& path, const CorpusOptions& options) try {
  const Check check("read_corpus");
  check_options(check, path, options);
  RowFaults faults{options.on_error};
  Corpus corpus{{}, options.format, {}};
  if (const auto list = fs::is_directory(path) ? list_in(path, options.format) : fs::path(path)) {
    read_list(*list, options, faults, corpus);
  } else {
    corpus.clips = read_folder(path, corpus.format, faults);
  }
  check.that(!corpus.clips.empty(), path, " has no clips",
             faults.skipped.empty() ? "" : ". The first bad row is " + faults.skipped[0]);
  corpus.warnings = std::move(faults.warnings);
  corpus.skipped = std::move(faults.skipped);
  return corpus;
} catch (const fs::filesystem_error& error) {
  fail("read_corpus", "cannot read ", error.path1().empty() ? path : error.path1().string(), ": ",
       error.code().message());
}

}  // namespace fasttts
