// What makes a list's columns right: its separator, its quotes, its header and what they hold.
#include <zlib.h>

#include "data/lists.hpp"

namespace test {
namespace {

TEST_CASE_FIXTURE(Lists, "formats: an id depends only on its own row") {
  const std::string below = folder / "x/c.wav";
  const std::string text = "./anna/001.wav|x\n../b.wav|x\n" + below + "|x\n/data/d.wav|x\n";
  Strings ids;
  for (const fasttts::Clip& clip : read("vits", text).clips) ids.push_back(clip.id);
  CHECK(ids == Strings{"anna/001", "b", "x/c", "data/d"});
  CHECK(read("vits", "anna/001.wav|x\n").clips[0].id == "anna/001");
}

TEST_CASE_FIXTURE(Lists, "formats: CSV's quotes are removed, and a text's own quotes stay") {
  const auto text = [&](const char* format, const char* row) {
    return read(format, row).clips[0].text;
  };
  for (const char* format : {"piper", "vits", "ljspeech", ""}) {
    CAPTURE(format);
    CHECK(text(format, R"(a.wav|"She said ""go"" twice.")") == R"(She said "go" twice.)");
    CHECK(text(format, R"(a.wav|"this | that")") == "this | that");
    CHECK(text(format, R"("a.wav"|"Plain.")") == "Plain.");
    CHECK(text(format, R"(a.wav|"Never closed)") == R"("Never closed)");
    CHECK(text(format, R"(a.wav|"Yes," I said, "no")") == R"("Yes," I said, "no")");
  }
  CHECK(text("piper", R"(a.wav|"Go.")") == "Go.");
  CHECK(text("vits", R"(a.wav|"Go.")") == R"("Go.")");
}

TEST_CASE_FIXTURE(Lists, "formats: another separator or a header gives the same clips") {
  const Strings expected{"a;a.wav;One, two.;7", "b;b.wav;Three.;8"};
  for (const char* text :
       {"a.wav\t7\tOne, two.\nb.wav\t8\tThree.\n", "a.wav;7;One, two.\n;;\nb.wav;8;Three.\n",
        "a.wav,7,\"One, two.\"\nb.wav,8,Three.\n",
        "Path|Text|Speaker ID\na.wav|One, two.|7\nb.wav|Three.|8\n",
        "My corpus\nsep=,\nfile,speaker,text\na.wav,7,\"One, two.\"\nb.wav,8,Three.\n"}) {
    CAPTURE(text);
    CHECK(rows(read("vits", text)) == expected);
    CHECK(rows(read("", text)) == expected);
  }
  CHECK_ERROR(read("", "file,words\na.wav,one\nb.wav,two\n"), "list:1: it is a header with no");
  CHECK_ERROR(read("", "[\n{}\n]\n"), "is a JSON array");
  CHECK(read("", "\"SSB00050001.wav\";\"广 guang3\"\n").clips[0].text == "广");
  CHECK_ERROR(read("vits", "a.wav,Yes, please\n"), "seems to hold the separator");
  CHECK_ERROR(read("", "path,text,start\na.wav,one,16000\n"), "has times, whose unit is not known");
}

TEST_CASE_FIXTURE(Lists, "formats: columns that hold something else are refused in any language") {
  const Strings languages[] = {
      {"The kettle is on.", "Rain fell all day.", "A red kite rose.", "We left at noon."},
      {"今日は晴れです。", "雨が降っています。", "猫が寝ています。", "駅まで歩きます。"},
      {"วันนี้อากาศดี", "ฝนตกทั้งวัน", "แมวกำลังนอน", "เราไปตอนเที่ยง"}};
  for (const Strings& texts : languages) {
    const auto list = [&](const std::string& before, const std::string& after) {
      std::string all;
      for (std::size_t i = 0; i < texts.size(); ++i)
        all.append(std::to_string(i))
            .append(".wav|")
            .append(before)
            .append(texts[i])
            .append(after) += '\n';
      return all;
    };
    CAPTURE(texts[0]);
    for (const char* format : {"vits", "piper", "ljspeech"}) {
      for (const char* last : {"|0", "|anna", "|en"})
        CHECK_ERROR(read(format, list("", last)), "where the format");
    }
    CHECK_ERROR(read("styletts2", list("0|", "")), "Is it in the format vits?");
    CHECK_ERROR(read("vits", list("", "|1 0 4 0 2")), "Is it in the format piper?");
    CHECK_ERROR(read("styletts2", list("", "|1 0 4 0 2")), "Is it in the format piper?");
    CHECK_ERROR(read("gpt_sovits", list("anna|", "|EN")), "no codes such as EN");
    for (const char* format : {"piper", ""}) {
      CHECK(rows(read(format, list("", "|1 0 4 0 2")))[0] == "0;wav/0.wav;" + texts[0] + ";");
      CHECK(rows(read(format, list("Mary Ann|", "|1 0 2")))[0] ==
            "0;wav/0.wav;" + texts[0] + ";Mary Ann");
    }
  }
  CHECK_ERROR(read("", "gt/0.wav|features/0.npy|0\n"), "names of files");
  CHECK_ERROR(read("vits", "a.wav|Ann|\nb.wav|Ann|\n"), "Are the texts after them empty?");
  CHECK(rows(read("vits", "a.wav|Ann|7\nb.wav|Ann|8\n")) ==
        Strings{"a;a.wav;7;Ann", "b;b.wav;8;Ann"});
  CHECK(rows(read("vits", "a.wav|3|1 0 2\n")) == Strings{"a;a.wav;1 0 2;3"});
}

TEST_CASE_FIXTURE(Lists, "formats: the user names the columns of any other list") {
  const auto named = [&](const std::string& text, const Strings& columns) {
    return fasttts::read_corpus(write_bytes(folder / "list", text),
                                {"", "", OnError::stop, columns});
  };
  CHECK(rows(named("de\tx\ta.wav\tEins\n", {"language", "_", "path", "text"})) ==
        Strings{"a;a.wav;Eins;;de"});
  CHECK(rows(named("a.wav|a.npy|0\n", {"path", "_", "speaker"})) == Strings{"a;a.wav;;0"});
  const Strings names{"path=Datei", "text=Satz", "offset=von", "duration=Dauer"};
  for (const char* text : {"Satz;Datei;von;Dauer\nEins;a.wav;1.5;2\n",
                           R"({"Satz": "Eins", "Datei": "a.wav", "von": 1.5, "Dauer": 2})"}) {
    const fasttts::Corpus corpus = named(text, names);
    CHECK(rows(corpus) == Strings{"a_1500;a.wav;Eins;"});
    CHECK(corpus.clips[0].audio.duration == 2);
  }
  CHECK_ERROR(named("Satz;Datei;von;Dauer\nEins;a.wav;1,5;2\n", names), "\"1,5\" is not a number");
  CHECK_ERROR(named("Satz;Datei\nEins;a.wav\n", names), "the header must name von");
  CHECK_ERROR(named("Datei|Satz\na.wav|x\nb.wav|y\n", {"path", "text"}), "seems to be a header");
  CHECK_ERROR(named("a.wav|one|two\n", {"path", "text"}), "3 columns, but 2 have been named");
  CHECK_ERROR(named("a.wav|one\n", {"path", "words"}), "the fields are id, path");
  CHECK_ERROR(named("a.wav|one\n", {"_", "text"}), "neither a path nor an id");
}

TEST_CASE_FIXTURE(Lists, "formats: a manifest is read as NeMo reads it") {
  const auto clip = [&](const std::string& more) {
    return read("", R"({"audio_filepath": "a.wav", "text": "NaN \" 5", )" + more + "}").clips[0];
  };
  CHECK(clip(R"("text_normalized": "five")").text == "five");
  CHECK_FALSE(clip(R"("offset": 0, "duration": 0)").audio.duration);
  CHECK(clip(R"("snr": NaN, "range": [-Infinity, Infinity])").text == "NaN \" 5");
  CHECK_ERROR(clip(R"("offset": NaN)"), "offset is NaN or infinite");
}

TEST_CASE_FIXTURE(Lists,
                  "formats: Lhotse's cuts, gzipped, and those that are not a file's samples") {
  const auto cut = [](const std::string& supervisions, const std::string& source,
                      const std::string& more = "") {
    return R"({"id": "c", "start": 10, "duration": 5, "channel": 0, "supervisions": [)" +
           supervisions + R"(], "recording": {"sources": [{"source": "a.wav", )" + source + "}]" +
           more + "}}\n";
  };
  const std::string file = R"("type": "file", "channels": [0])";
  const std::string text = cut(R"({"id": "s", "start": 0, "duration": 2, "text": "one"}, )"
                               R"({"id": "t", "start": 3, "duration": 2, "text": "two"})",
                               file);
  const std::string path = folder / "cuts.jsonl.gz";
  gzFile zipped = gzopen(path.c_str(), "wb");
  gzputs(zipped, text.c_str());
  gzclose(zipped);
  const fasttts::Corpus corpus = fasttts::read_corpus(path);
  CHECK(rows(corpus) == Strings{"s;a.wav;one;", "t;a.wav;two;"});
  CHECK((corpus.clips[1].audio.offset == 13 && corpus.clips[1].audio.duration == 2));
  std::filesystem::resize_file(path, std::filesystem::file_size(path) - 20);
  CHECK_ERROR(fasttts::read_corpus(path), "damaged or cut short");

  CHECK_ERROR(read("", cut(R"({"start": 3, "duration": 3})", file)), "ends after the cut");
  CHECK_ERROR(read("", cut("", R"("type": "command", "channels": [0])")), "is not a file");
  CHECK_ERROR(read("", cut("", R"("type": "file", "channels": [0, 1])")), "just its channels");
  CHECK_ERROR(read("", cut("", file, R"(, "transforms": [{"name": "Speed"}])")), "transform Speed");
  CHECK_ERROR(read("lhotse", R"({"type": "MixedCut"})"), "but a MixedCut");
}

TEST_CASE_FIXTURE(Lists, "formats: AISHELL-3 as pinyin, from its folder") {
  write_bytes(folder / "content.txt", "SSB00050001.wav\t广 guang3 州 zhou1\n");
  CHECK(fasttts::read_corpus(folder / "", {"aishell3_pinyin"}).clips[0].text == "guang3 zhou1");
  CHECK_ERROR(read("aishell3", "SSB00050001.wav\t广 州\n"), "is not followed by its pinyin");
}

TEST_CASE_FIXTURE(Lists, "formats: folders with a text file for each clip") {
  for (const char* clip : {"19/198/19_198_0.wav", "wav48/p225/p225_001_mic1.flac", "z.wav"})
    touch(clip);
  write_bytes(folder / "19/198/19_198_0.normalized.txt", "One\r\ntwo.\r\n");
  write_bytes(folder / "19/198/19_198_0.original.txt", "1 2.");
  write_bytes(folder / "txt/p225/p225_001.txt", "Three.\n");
  const Strings expected{"19/198/19_198_0;19/198/19_198_0.wav;One two.;19",
                         "wav48/p225/p225_001_mic1;wav48/p225/p225_001_mic1.flac;Three.;p225"};
  CHECK(rows(fasttts::read_corpus(folder / "", {"text_files", "", OnError::skip})) == expected);
  CHECK_ERROR(fasttts::read_corpus(folder / "", {"text_files"}), "z.wav has no text file");
  const fasttts::Corpus guessed = fasttts::read_corpus(folder / "");
  CHECK(rows(guessed) == Strings{expected[0], expected[1], "z;z.wav;;"});
  CHECK(guessed.warnings.size() == 1);
  CHECK(fasttts::read_corpus(folder / "", {"paths"}).clips[0].text.empty());
}

TEST_CASE_FIXTURE(Lists, "formats: no recording in a folder is passed over in silence") {
  touch("a.wav");
  touch("notes.md");
  write_bytes(folder / "b.webm", "\x1a\x45\xdf\xa3....");
  write_audio(folder / "take 1", tone(9), 8000);
  write_bytes(folder / "train/metadata.csv", "x");
  const fasttts::Corpus corpus = fasttts::read_corpus(folder / "");
  CHECK(corpus.clips.size() == 1);
  REQUIRE(corpus.skipped.size() == 2);
  CHECK(corpus.skipped[0].find("Convert it with: ffmpeg -i") != std::string::npos);
  CHECK(corpus.skipped[1].find("take 1 is a recording") != std::string::npos);
  CHECK(corpus.warnings.at(0).find("train/metadata.csv") != std::string::npos);
}

TEST_CASE_FIXTURE(Lists, "formats: AISHELL-3's characters and pinyin must alternate") {
  CHECK_ERROR(read("aishell3_pinyin", "SSB00050001.wav\tguang3 zhou1\n"),
              "has no character before");
  CHECK_ERROR(read("aishell3", "SSB00050001.wav\t广 guang3SSB00050002.wav\t州 zhou1\n"),
              "is not followed by its pinyin");
  CHECK(rows(read("aishell3", "SSB00050001\t女 nü3 哪儿 nar3\n")) ==
        Strings{"SSB00050001;wav/SSB0005/SSB00050001.wav;女哪儿;SSB0005"});
}

TEST_CASE_FIXTURE(Lists, "formats: KSS gives the expanded script, and no other in its place") {
  const std::string row = "a.wav|2시.|두 시.|jamo|1.5|Two.\n";
  for (const char* moved : {"b.wav|세 시.|jamo|1.5|Three.\n", "b.wav|3|시.|세 시.|jamo|1.5\n"})
    CHECK_ERROR(read("kss", row + moved), "list:2: its fifth column is not a duration");
  CHECK(read("kss", row + "b.wav|3시.|세 시.|jamo|n/a|Three.\n").clips[1].text == "세 시.");
  for (const char* format : {"kss", ""}) {
    for (const char* header :
         {"path|text|expanded|c|d|e\n", "audio|original_script|expanded_script|c|d|e\n"})
      CHECK(rows(read(format, header + row)) == Strings{"a;a.wav;두 시.;"});
  }
}

TEST_CASE_FIXTURE(Lists, "formats: Lhotse's supervisions that do not fit their cut") {
  const auto cut = [](const std::string& supervisions) {
    return R"({"id": "c", "duration": 5, "channel": [0, 1], "recording": {"sources": [)"
           R"({"source": "a.wav", "type": "file", "channels": [0, 1]}]}, "supervisions": )" +
           supervisions + "}\n";
  };
  CHECK_ERROR(read("", cut(R"([{"channel": 0}, {"channel": 1}])")), "on different channels");
  CHECK(read("", cut(R"([{"channel": 0}, {"channel": [0]}])")).clips.size() == 2);
  CHECK_ERROR(read("", cut(R"([{"start": -1}])")), "starts before the cut");
  CHECK(read("", cut(R"([{"start": -1e-9}, {}])")).clips[0].audio.offset == 0);
  CHECK_ERROR(read("", cut(R"({"text": "one"})")), "are not a list");
  CHECK(read("", cut("[]")).warnings.empty());
  CHECK(read("", cut(R"([{"text": "one"}])") + cut("[]")).warnings ==
        Strings{folder / "list has 1 clips with an empty text, such as c"});
  CHECK_ERROR(read("", R"({"id": "s", "recording_id": "r"})"), "use CutSet.from_manifests");
  CHECK_ERROR(read("lhotse", R"({"type": "MonoCut", "features": {}})"), "it has no recording");
}

TEST_CASE_FIXTURE(Lists, "formats: JSON's keys may be in any letter case") {
  CHECK(rows(read("", R"({"File_Name": "a.wav", "Text": "1", "text": "one", "SPEAKER": "Ann"})")) ==
        Strings{"a;a.wav;one;Ann"});
}

TEST_CASE_FIXTURE(Lists, "formats: an audio folder's segments are not read as whole files") {
  CHECK_ERROR(read("", "file_name,text,start\na.wav,one,0\na.wav,two,2\n"),
              "several times for a.wav");
  CHECK_ERROR(read("", R"({"file_name": "a.wav", "text": "one", "offset": 0})"
                       "\n"
                       R"({"file_name": "a.wav", "text": "two", "offset": 2})"),
              "several times for a.wav");
  CHECK(read("", "file_name,text,start\na.wav,one,0\nb.wav,two,2\nb.wav,two,2\n").clips.size() ==
        3);
}

TEST_CASE_FIXTURE(Lists, "formats: a header is never a clip") {
  const std::string first = "file_name,text,speaker\na.wav,one,Ann\n";
  CHECK(read("", first + "\"File_Name\",\"Text\",\"Speaker\"\nb.wav,two,Bo\n").clips.size() == 2);
  CHECK_ERROR(read("", first + "file_name,speaker,text\nb.wav,Bo,two\n", OnError::skip),
              "list:3: it is a second header");
  CHECK(rows(read("", "file_name\na.wav\nb.wav\n")) == Strings{"a;a.wav;;", "b;b.wav;;"});
}

TEST_CASE_FIXTURE(Lists, "formats: named columns that the list does not bear out") {
  const auto named = [&](const std::string& text, const Strings& columns) {
    return fasttts::read_corpus(write_bytes(folder / "list", text),
                                {"", "", OnError::stop, columns});
  };
  const Strings three{"path", "text", "speaker"};
  CHECK_ERROR(named("a.wav|one|Ann\nb.wav|Ann\n", three), "list:2: it has 2 columns, but 3 have");
  for (const char* text : {"a.wav|one|\n", "a.wav\tone\t\n"})
    CHECK(rows(named(text, three)) == Strings{"a;a.wav;one;"});
  CHECK(named("a.wav|The kettle is on.|0\n", three).warnings.empty());
  CHECK(named("a.wav|0|The kettle is on.\n", three).warnings ==
        Strings{folder / "list has sentences in the column that is named speaker"});
  CHECK(named("a.wav|a.npy|0\n", three).warnings ==
        Strings{folder / "list has names of files in the column that is named text"});
  CHECK_ERROR(named("ID|Text\na|one\n", {"id", "text"}), "list:1: it seems to be a header");
  CHECK_ERROR(named(R"({"path": "a.wav", "text": "one"})", {"path", "text"}), "is JSON: name");
  CHECK(rows(named("a.1|one\n", {"id", "text"})) == Strings{"a.1;a.1.wav;one;"});
}

TEST_CASE_FIXTURE(Lists, "formats: texts in a folder are not passed over in silence") {
  for (const char* file : {"a.wav", "b.wav", "c.wav", "README.txt"}) touch(file);
  CHECK(fasttts::read_corpus(folder / "").warnings.empty());
  for (const char* file : {"Metadata.csv", "metadata.csv.txt", "metadata.parquet", "cuts.jsonl.gz",
                           "19-198.trans.txt", "a.wav.txt", "a.txt"}) {
    touch(file);
    CHECK(fasttts::read_corpus(folder / "").warnings.at(0).find(file) != std::string::npos);
    CHECK(fasttts::read_corpus(folder / "", {"paths"}).warnings.empty());
    std::filesystem::remove(folder / file);
  }
  for (const char* file : {"a.LAB", "b.LAB"}) touch(file);
  CHECK(fasttts::read_corpus(folder / "").clips[0].text == "x");
}

TEST_CASE_FIXTURE(Lists, "formats: a label file's times are not a clip's text") {
  touch("a.wav");
  for (const char* text :
       {"0 46797 She had your suit.", "0 3125000 sil\n", "1.250000\t2.500000\tHi"}) {
    write_bytes(folder / "a.lab", text);
    CHECK_ERROR(fasttts::read_corpus(folder / "", {"text_files"}), "a.lab:1: it starts with times");
  }
  for (const char* text : {"0 5 7", "1914 1918 were the years.", "1. 2000 people came."}) {
    write_bytes(folder / "a.lab", text);
    CHECK(fasttts::read_corpus(folder / "").clips[0].text == text);
  }
}

TEST_CASE_FIXTURE(Lists,
                  "formats: a speaker's folder may have an underscore, or be given as a dot") {
  touch("wav48/spk_1/spk_1_001.wav");
  write_bytes(folder / "txt/spk_1/spk_1_001.txt", "One.");
  for (const char* given : {"", "wav48/.", "wav48/spk_1/."}) {
    const fasttts::Clip clip = fasttts::read_corpus(folder / given).clips[0];
    CHECK((clip.text == "One." && clip.speaker == "spk_1"));
  }
}

}  // namespace
}  // namespace test
