#include "data/lists.hpp"

namespace test {
namespace {

struct Sample {
  const char* format;
  std::string text;
  Strings rows;
};

const Sample samples[] = {
    {"ljspeech",
     "a|Dr. X|Doctor X\nb|\"Où\", she said|\"Où\", she said\nc|three|three\nd|same|same\ne|two\n",
     {"a;wavs/a.wav;Doctor X;", "b;wavs/b.wav;\"Où\", she said;", "c;wavs/c.wav;three;",
      "d;wavs/d.wav;same;", "e;wavs/e.wav;two;"}},
    {"vits", "d/a.wav|\"one\nd/b.flac|two 😀\n", {"d/a;d/a.wav;\"one;", "d/b;d/b.flac;two 😀;"}},
    {"vits",
     "d/p/a.wav|7|one\nd/q/a.wav|8|two\n",
     {"d/p/a;d/p/a.wav;one;7", "d/q/a;d/q/a.wav;two;8"}},
    {"styletts2", "d/a.wav|one|7\nd/b.wav|two|8\n", {"d/a;d/a.wav;one;7", "d/b;d/b.wav;two;8"}},
    {"piper", "a|7|one\nb.wav|8|two\n", {"a;wav/a.wav;one;7", "b;wav/b.wav;two;8"}},
    {"coqui",
     "text|audio_file|x|speaker_name\n\"a|\"\"b\"\"\"|d/a.wav|1|Ann\n\"Yes,\" I said|d/b.wav\n",
     {"d/a;d/a.wav;a|\"b\";Ann", "d/b;d/b.wav;\"Yes,\" I said;"}},
    {"nemo",
     R"({"audio_filepath": "a.wav", "text": "1", "normalized_text": "one", "speaker": 7})"
     "\n"
     R"({"audio_filepath": "b.wav", "text": "\u00e9", "offset": 1.5, "duration": 2})"
     "\n",
     {"a;a.wav;one;7", "b_1500;b.wav;é;"}},
    {"paths", "d/a b.wav\nd/c.mp3\n", {"d/a b;d/a b.wav;;", "d/c;d/c.mp3;;"}},
    {"gpt_sovits",
     "d/a.wav|Ann|EN|One, two.\nd/b.wav|派蒙|zh|你好。\n",
     {"d/a;d/a.wav;One, two.;Ann;EN", "d/b;d/b.wav;你好。;派蒙;zh"}},
    {"gpt_sovits", "d/a.wav|Ann|EN|hi|_ hh ay _|0 0 2 0|1 2 1\n", {"d/a;d/a.wav;hi;Ann;EN"}},
    {"common_voice",
     "client_id\tpath\tsentence\tage\tlocale\nc1\ta.mp3\t\"Yes\"\t\ten\nc2\tb.mp3\t\"open\t\ten\n",
     {"a;clips/a.mp3;\"Yes\";c1;en", "b;clips/b.mp3;\"open;c2;en"}},
    {"audiofolder", "file_name,transcription\nd/a.wav,\"One, two.\"\n", {"d/a;d/a.wav;One, two.;"}},
    {"audiofolder",
     R"({"file_name": "a.wav", "text": "one", "speaker_id": 3})"
     "\n",
     {"a;a.wav;one;3"}},
    {"table", "Export\nID;Speaker;Text\na;Ann;\"one; two\"\n;;\n", {"a;a.wav;one; two;Ann"}},
    {"kss", "1/a.wav|1, 2.|One, two.|one two|3.5|Un, deux.\n", {"1/a;1/a.wav;One, two.;"}},
    {"jsut",
     "A_0001:一、二。\nA_0002:三:四\n",
     {"A_0001;wav/A_0001.wav;一、二。;", "A_0002;wav/A_0002.wav;三:四;"}},
    {"aishell3",
     "SSB00050001.wav\t广 guang3 州 zhou1\n",
     {"SSB00050001;wav/SSB0005/SSB00050001.wav;广州;SSB0005"}},
    {"lhotse",
     R"({"id": "c", "start": 0, "duration": 2, "channel": 0, "supervisions": [{"text": "1", )"
     R"("speaker": "Ann", "language": "en", "custom": {"normalized_text": "one"}}], "recording": )"
     R"({"sources": [{"type": "file", "channels": [0], "source": "a.wav"}]}, "type": "MonoCut"})"
     "\n",
     {"c;a.wav;one;Ann;en"}},
    {"kaldi", "u d/a b.wav\nv\td/c.wav\n", {"u;d/a b.wav;one two;", "v;d/c.wav;three;"}}};

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

std::string as_utf16(const std::string& text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : std::filesystem::u8path(text).u16string())
    bytes += {static_cast<char>(big_endian ? unit >> 8 : unit),
              static_cast<char>(big_endian ? unit : unit >> 8)};
  return bytes;
}

TEST_CASE_FIXTURE(Lists, "corpus: each format reads the same however it was saved") {
  write_bytes(folder / "text", "v three\nu  one two\n");
  const std::string mark = "\xef\xbb\xbf";
  for (const Sample& sample : samples) {
    const std::string& text = sample.text;
    const std::string windows = replaced(replaced(text, "\n", "\r\n"), "d/", "d\\");
    for (const std::string& saved :
         {text, mark + windows, replaced(text, "\n", "\r"), text.substr(0, text.size() - 1),
          "\n \n" + replaced(text, "\n", " \t\xc2\xa0\n\n " + mark),
          replaced(text, "wav|", "wav | "), as_utf16(mark + windows, false),
          as_utf16(mark + text, true), as_utf16(text, false), as_utf16(text, true)}) {
      CAPTURE(saved);
      CHECK(rows(read(sample.format, saved)) == sample.rows);
    }
    if (sample.format != std::string("kaldi")) CHECK(read("", text).format == sample.format);
  }
}

TEST_CASE_FIXTURE(Lists, "corpus: UTF-16 with no byte-order mark needs one ASCII character first") {
  for (const bool big_endian : {false, true})
    CHECK(rows(read("vits", as_utf16("1号.wav|你好", big_endian))) == Strings{"1号;1号.wav;你好;"});
}

TEST_CASE_FIXTURE(Lists, "corpus: a broken character costs only its own line") {
  const auto check = [&](const std::string& bytes, const std::string& encoding) {
    CAPTURE(bytes);
    const fasttts::Corpus corpus = read("vits", bytes, OnError::skip);
    CHECK(rows(corpus) == Strings{"a;a.wav;é;", "c;c.wav;\ufffd;"});
    const std::string cause = ": it is not " + encoding + " text: save the list as UTF-8";
    CHECK(corpus.skipped == Strings{folder / ("list:2" + cause), folder / ("list:4" + cause)});
  };
  const std::string before = "a.wav|é\r\nb.wav|x";
  const std::string between = "\nc.wav|\ufffd\rd.wav|x";
  // These are Latin-1, a character that ends early, an overlong one, and a surrogate.
  for (const char* broken : {"\xe9", "\xf0\x9f", "\xc0\x8a", "\xed\xa0\x80"})
    check((before + broken).append(between).append(broken), "UTF-8");
  for (const bool big_endian : {false, true}) {
    const std::string emoji = as_utf16("😀", big_endian);
    for (const std::size_t bytes_at_end : {1, 2, 3}) {
      check(as_utf16(before, big_endian) + emoji.substr(0, 2) + as_utf16(between, big_endian) +
                emoji.substr(0, bytes_at_end),
            big_endian ? "UTF-16BE" : "UTF-16LE");
    }
  }
}

TEST_CASE_FIXTURE(Lists, "corpus: a list with more than one reading is not guessed") {
  CHECK_ERROR(read("", "a.wav|Ann|one\n"), "vits or piper (path|speaker|text), or styletts2");
  CHECK_ERROR(read("", "a|Ann|one\n"), "ljspeech (id|raw|normalized) or piper");
  CHECK_ERROR(read("", "a,one\n"), "in no known format");
  CHECK_ERROR(read("vits", "a.wav|one two|7\n"), "Is it in the format styletts2?");
  CHECK_ERROR(read("styletts2", "a.wav|Ann|one two\nb.wav|Ann|two one\n"),
              "Is it in the format vits?");
  CHECK_ERROR(read("csv", "a|b"), "must be one of ljspeech, vits");
}

TEST_CASE_FIXTURE(Lists, "corpus: where audio is looked for") {
  touch("wavs/a.wav");
  touch("wav/b.wav");
  touch("c.flac");
  CHECK(rows(read("piper", "a|x\nb.wav|x\nc.flac|x\n")) ==
        Strings{"a;wavs/a.wav;x;", "b;wav/b.wav;x;", "c;c.flac;x;"});
  CHECK(read("", "b|x\n").format == "piper");
  CHECK(read("", "a|x\n").format == "ljspeech");
  const std::string list =
      write_bytes(folder / "filelists/train.txt", "wavs/gone.wav|x\nwavs/a.wav|x\n");
  CHECK(fasttts::read_corpus(list).clips[1].audio.path == folder / "wavs/a.wav");
  CHECK(fasttts::read_corpus(folder / "filelists/../filelists/./train.txt").clips[1].audio.path ==
        folder / "wavs/a.wav");
  CHECK(fasttts::read_corpus(list, {"vits", folder / "wav"}).clips[1].audio.path ==
        folder / "wav/wavs/a.wav");
  CHECK_ERROR(fasttts::read_corpus(list, {"vits", folder / "absent"}), "which is not a folder");

  touch("wav/._b.wav");
  touch(".cache/d.wav");
  std::filesystem::create_directory_symlink("..", folder / "wav/loop");
  CHECK(rows(fasttts::read_corpus(folder / "")) ==
        Strings{"c;c.flac;;", "wav/b;wav/b.wav;;", "wavs/a;wavs/a.wav;;"});
  write_bytes(folder / "metadata.csv", "a|x\n");
  CHECK(fasttts::read_corpus(folder / "").format == "ljspeech");
}

TEST_CASE_FIXTURE(Lists, "corpus: Kaldi's segments and speakers, and never its commands") {
  write_bytes(folder / "text", "u one\nv two\n");
  write_bytes(folder / "utt2spk", "u Ann\nv Bo\n");
  write_bytes(folder / "segments", "u r 0.5 2\nv r 2 -1\n");
  const fasttts::Corpus corpus = read("kaldi", "r a.wav\n");
  CHECK(rows(corpus) == Strings{"u;a.wav;one;Ann", "v;a.wav;two;Bo"});
  CHECK(corpus.clips[0].audio.duration == 1.5);
  CHECK((corpus.clips[1].audio.offset == 2 && !corpus.clips[1].audio.duration));
  CHECK(fasttts::read_corpus(folder / "").format == "kaldi");

  CHECK_ERROR(read("kaldi", "r touch " + (folder / "ran").string() + " |\n"),
              "wav.scp:1: it is a shell command");
  CHECK_FALSE(std::filesystem::exists(folder / "ran"));
  CHECK_ERROR(read("kaldi", "r a.ark:12\n"), "an offset into a Kaldi archive");
  CHECK_ERROR(read("kaldi", "r a.wav\nr b.wav\n"),
              "wav.scp:2: the key r is also on an earlier line");
  CHECK_ERROR(read("kaldi", "s a.wav\n"), "segments:1: r has no good row in wav.scp");
  write_bytes(folder / "segments", "u r 0,5 2\n");
  CHECK_ERROR(read("kaldi", "r a.wav\n"), "segments:1: \"0,5\" is not a number");
}

TEST_CASE_FIXTURE(Lists, "corpus: a bad row is named by file, line and cause, or skipped") {
  const std::string text =
      "a.wav|x\r\n\r\ntitle\r\nb.wav|x|y\r\nc.wav|caf\xe9\r\nd.wav|x\r\n|x\r\n";
  CHECK_ERROR(read("vits", text), "list:5: it is not UTF-8 text");
  const fasttts::Corpus corpus = read("vits", text, OnError::skip);
  CHECK(corpus.clips.size() == 2);
  REQUIRE(corpus.skipped.size() == 4);
  CHECK(corpus.skipped[2] == (folder / "list:4: it has 3 columns, but most rows have 2"));
  CHECK_ERROR(read("nemo", "{\"text\": 1"), "list:1: it is not a whole JSON object");
  CHECK_ERROR(read("nemo", R"({"audio_filepath": "a", "text": 1})"),
              "text is number, not a string");
  CHECK_ERROR(read("coqui", "path|text\n"), "list:1: the header must name audio_file and text");
  CHECK_ERROR(read("coqui", "audio_file,text\na.wav,one, two\n"),
              "list:2: it has 3 columns, but the header has 2");
  CHECK_ERROR(read("coqui", "audio_file|text\na.wav|\"one\ntwo\"\n"),
              "list:2: a quote is not closed");
  CHECK_ERROR(read("ljspeech", "a|x\nb|this | that\nc|x\n"),
              "list:2: it has 3 columns, but most rows have 2");
  CHECK_ERROR(read("ljspeech", "\n"), "has no clips");
  CHECK_ERROR(read("ljspeech", "title\n", OnError::skip), "has no clips. The first bad row is");
  CHECK_ERROR(fasttts::read_corpus(folder / "absent"), "No such file");
}

TEST_CASE_FIXTURE(Lists, "corpus: what is not a list is refused without being read to its end") {
  CHECK_ERROR(read("vits", "a|b\n" + std::string(3 << 20, 'x'), OnError::skip),
              "list:2: the line is over 1 MiB");
  CHECK_ERROR(fasttts::read_corpus("/dev/zero"), "/dev/zero:1: it has a NUL character");
  CHECK_ERROR(read("nemo", std::string(500000, '[') + std::string(500000, ']')),
              "it is a JSON array");
}

TEST_CASE_FIXTURE(
    Lists, "corpus: fuzzed lists give clips with valid text, or an error that names the list") {
  write_bytes(folder / "text", "v three\nu one\n");
  const Strings pieces{"|",
                       "\"",
                       "\n",
                       "\r",
                       " ",
                       "\\",
                       "/",
                       "..",
                       "{",
                       "}",
                       ":",
                       ",",
                       "1e999",
                       "-1",
                       "\xff",
                       "\xc3",
                       "\xed\xa0\x80",
                       "\\ud800",
                       std::string(1, '\0')};
  Random random(0);
  int accepted = 0;
  for (int index = 0; index < cases(3000); ++index) {
    const Sample& sample = samples[index % std::size(samples)];
    std::string text = index % 11 == 0 ? as_utf16(sample.text, index % 2 == 0) : sample.text;
    for (int edits = random.integer(1, 4); edits > 0; --edits) {
      text.replace(random.integer(0, static_cast<int>(text.size())), random.integer(0, 3),
                   pieces[random.integer(0, static_cast<int>(pieces.size()) - 1)]);
    }
    CAPTURE(text);
    const std::string format = index % 4 == 0   ? ""
                               : index % 4 == 1 ? fasttts::corpus_formats[random.integer(0, 15)]
                                                : sample.format;
    const std::string error = error_of([&] {
      for (const fasttts::Clip& clip :
           read(format, text, index % 5 < 2 ? OnError::stop : OnError::skip).clips) {
        CHECK(clip.audio.path[0] == '/');
        CHECK_NOTHROW(std::filesystem::u8path(clip.id + clip.text + clip.speaker).u32string());
      }
      ++accepted;
    });
    CHECK((error == "no error" || error.find((folder / "").string()) != std::string::npos));
  }
  CHECK(accepted > cases(3000) / 10);
}

TEST_CASE("corpus: real lists" * doctest::test_suite("data")) {
  const std::filesystem::path lists = data_folder() / "lists";
  const fasttts::Corpus lj = fasttts::read_corpus(lists / "ljspeech-metadata.csv");
  CHECK(lj.format == "ljspeech");
  REQUIRE(lj.clips.size() == 13100);
  std::ifstream file(lists / "ljspeech-metadata.csv");
  for (const fasttts::Clip& clip : lj.clips) {
    std::string line;
    std::getline(file, line);
    line.erase(line.find_last_not_of(" \r") + 1);
    CHECK(line.substr(line.find_first_not_of(' ', line.rfind('|') + 1)) == clip.text);
  }
  CHECK(fasttts::read_corpus(lists / "ljs_audio_text_val_filelist.txt.cleaned").clips[0].id ==
        "DUMMY1/LJ022-0023");
  CHECK(fasttts::read_corpus(lists / "vctk_audio_sid_text_val_filelist.txt.cleaned")
            .clips[0]
            .speaker == "88");
}

}  // namespace
}  // namespace test
