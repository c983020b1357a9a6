// How the forced aligner splits texts, and what it writes.
#include <doctest/doctest.h>

#include <numeric>

#include "forced_aligner/output.hpp"
#include "forced_aligner/states.hpp"

namespace aligner {
namespace {

std::string words(std::string_view text, Spelling spelling = Spelling::characters) {
  std::string all;
  for (const std::string& word : transcribe(text, spelling).words) all += "[" + word + "]";
  return all;
}

/// `path` has two states for each letter, one for any other token, and one at each end.
Clip clip_with(std::string_view text, const Path& path, Spelling spelling = Spelling::characters) {
  std::vector<Clip> clips(1);
  clips[0].id = "a\"b";
  clips[0].text = transcribe(text, spelling);
  clips[0].cepstra.resize(1, std::accumulate(path.begin(), path.end(), 0));
  clips[0].seconds = (clips[0].frames() - 1) * frame_seconds;
  const Chain chain = make_chains(clips)[0];
  REQUIRE(chain.states.size() == path.size());
  set_times(chain, path);
  return clips[0];
}

TEST_CASE("aligner: words are found in any script") {
  CHECK(words(" 'It's forty-two,' i.e.  3.5--or—so. ") == "[It's][forty-two][i.e][3.5][or][so]");
  CHECK(words("ðə wˈiːt, e\u0301te\u0301") == "[ðə][wˈiːt][e\u0301te\u0301]");
  CHECK(words("你好，GPU世界。") == "[你][好][GPU][世][界]");
  CHECK(words("きょうはコーヒー・茶") == "[きょ][う][は][コー][ヒー][茶]");
  CHECK(words("नमस्ते दुनिया।") == "[नमस्ते][दुनिया]");
  CHECK(words("ไม่ใช่ ครับ") == "[ไม่ใช่][ครับ]");
  CHECK(words("안녕 세상") == "[안녕][세상]");
  CHECK(words("?!").empty());
  CHECK(transcribe("É", Spelling::characters).symbol(0) == "é");
}

TEST_CASE("aligner: phonemes are split at spaces, and their words at separators") {
  CHECK(words("sil HH AY1 / DH EH1 R , sp _ @ {", Spelling::phonemes) == "[HH AY1][DH EH1 R][@ {]");
  CHECK(words("n i3 。 h ao3", Spelling::phonemes) == "[n i3][h ao3]");
  const Transcript text = transcribe(" tS  ts / a ", Spelling::phonemes);
  CHECK(text.tokens.size() == 4);
  CHECK(text.symbol(0) != text.symbol(1));
}

TEST_CASE("aligner: durations cover the clip, and words leave out its pauses") {
  Clip clip = clip_with("É\\ b c", {10, 2, 3, 7, 4, 1, 1, 2, 3, 3, 9});
  clip.score = -0.25;
  clip.warning = "why";
  // The words have frames 10 to 15, 26 to 29 and 29 to 36: the last two share the gap between them.
  CHECK(
      durations_jsonl({clip}) ==
      R"({"id":"a\"b","tokens":["É","\\"," ","b"," ","c"],"durations":[15,1,10,2,2,15],)"
      R"("words":[{"word":"É","start":0.1103,"end":0.1683},{"word":"b","start":0.2961,"end":0.3309},)"
      R"({"word":"c","start":0.3309,"end":0.4122}],"score":-0.25,"warning":"why"})"
      "\n");
}

TEST_CASE("aligner: words with no space between them may have a pause between them") {
  const Clip clip = clip_with("你好", {0, 5, 5, 20, 5, 5, 0});
  CHECK(clip.durations == std::vector<int>{30, 10});
  CHECK(words_of(clip)[0].end == 0.1103);
  CHECK(words_of(clip)[1].start == 0.3425);
}

TEST_CASE("aligner: a TextGrid covers the clip, and doubles quotation marks") {
  CHECK(textgrid(clip_with("\"a\\", {10, 2, 3, 0}, Spelling::phonemes)) ==
        R"(File type = "ooTextFile"
Object class = "TextGrid"

xmin = 0
xmax = 0.1625
tiers? <exists>
size = 2
item []:
    item [1]:
        class = "IntervalTier"
        name = "words"
        xmin = 0
        xmax = 0.1625
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 0.1103
            text = ""
        intervals [2]:
            xmin = 0.1103
            xmax = 0.1625
            text = """a\"
    item [2]:
        class = "IntervalTier"
        name = "phones"
        xmin = 0
        xmax = 0.1625
        intervals: size = 2
        intervals [1]:
            xmin = 0
            xmax = 0.1103
            text = ""
        intervals [2]:
            xmin = 0.1103
            xmax = 0.1625
            text = """a\"
)");
}

}  // namespace
}  // namespace aligner
