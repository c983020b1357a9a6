#include <set>
#include <thread>

#include "data/recordings.hpp"

namespace test {
namespace {

using fasttts::OnError;
using namespace std::chrono_literals;

/// How often each clip is in the batches, repeats aside.
void count_uses(const std::vector<Copied>& batches, Numbers& uses) {
  uses.resize(Recordings::count);
  for (const Copied& batch : batches)
    std::for_each(batch.clips.begin(), batch.clips.end() - batch.repeats,
                  [&](std::int64_t clip) { ++uses[clip]; });
}

std::set<std::string> threads_now() {
  std::set<std::string> all;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task"))
    all.insert(entry.path());
  return all;
}

TEST_CASE_FIXTURE(Recordings, "loader: ranks have the stated steps, and share each clip once") {
  for (const int shapes : {0, 2}) {
    options.shapes = shapes;
    options.world_size = 3;
    Numbers uses;
    std::set<std::int64_t> steps;
    for (options.rank = 0; options.rank < 3; ++options.rank) {
      fasttts::Loader loader(where(), clips, options, tokens);
      const std::vector<Copied> batches = epoch_of(loader, *this);
      steps.insert({loader.steps(), static_cast<std::int64_t>(batches.size())});
      count_uses(batches, uses);
    }
    CHECK(steps.size() == 1);
    CHECK(uses == Numbers(count, 1));
  }
}

TEST_CASE_FIXTURE(Recordings, "loader: a slot is not refilled while queued work still reads it") {
  // With two slots and a stream that lags, each is wanted again before its copy has run.
  options.batch_seconds = 0.07;
  options.prefetch_bytes = 7000;
  Loader loader(where(), clips, options);
  CHECK(loader.statistics().prefetch_bytes <= 7000);
  CHECK(epoch_of(loader, *this).size() == count);
}

TEST_CASE_FIXTURE(Recordings, "loader: threads, memory and the cache change nothing") {
  options.crop_samples = 450;
  std::vector<std::vector<Numbers>> found;
  for (const auto& [threads, cache_bytes] : {std::pair{1, 0}, {7, 9000}, {2, 1 << 20}}) {
    options.threads = threads;
    options.cache_bytes = cache_bytes;
    Loader loader(where(), clips, options);
    std::vector<Numbers>& all = found.emplace_back();
    for (int epoch = 0; epoch < 2; ++epoch) {
      for (const Copied& batch : epoch_of(loader, *this))
        all.insert(all.end(), {batch.clips, to_vector(batch.columns.view()[1])});
    }
    CHECK(all == found[0]);
    CHECK(loader.statistics().cached_bytes <= cache_bytes);
  }
}

TEST_CASE_FIXTURE(Recordings, "loader: crops move between epochs, and cached clips need no files") {
  options.crop_samples = 100;
  options.cache_bytes = 1 << 20;
  Loader loader(where(), clips, options);
  std::set<std::pair<std::int64_t, std::int64_t>> crops;
  for (int epoch = 0; epoch < 12; ++epoch) {
    for (const Copied& batch : epoch_of(loader, *this))
      crops.emplace(batch.clips[0], batch.columns.view()(1, 0));
    // By now no thread can still be reading for the first epoch.
    if (epoch == 5) std::filesystem::remove_all(folder / "");
  }
  CHECK(crops.size() >= 23);
}

TEST_CASE_FIXTURE(Recordings, "loader: the same threads run on across the end of an epoch") {
  Loader loader(where(), clips, options);
  const std::int64_t bytes = loader.statistics().prefetch_bytes;
  const std::vector<Numbers> first = clips_of(epoch_of(loader, *this));
  const std::set<std::string> threads = threads_now();
  for (int epoch = 1; epoch < 4; ++epoch) {
    for (int tries = 0; tries < 500 && !loader.wait_for(where(), 0s); ++tries)
      std::this_thread::sleep_for(10ms);
    loader.set_epoch(epoch);
    CHECK(loader.wait_for(where(), 0s));
    CHECK(clips_of(epoch_of(loader, *this)) != first);
    const std::set<std::string> now = threads_now();
    CHECK(std::includes(threads.begin(), threads.end(), now.begin(), now.end()));
  }
  CHECK(loader.statistics().prefetch_bytes == bytes);
  loader.set_epoch(0);
  CHECK(clips_of(epoch_of(loader, *this)) == first);
}

TEST_CASE_FIXTURE(Recordings, "loader: it resumes at any step, and later epochs are whole") {
  options.seed = 5;
  Loader original(where(), clips, options);
  original.set_epoch(1);
  const std::vector<Numbers> second = clips_of(epoch_of(original, *this));
  const std::vector<Numbers> third = clips_of(epoch_of(original, *this));
  options.seed = 6;
  for (int step = 0; step <= original.steps(); ++step) {
    original.set_epoch(1);
    for (int i = 0; i < step; ++i) original.next(where());
    Loader resumed(where(), clips, options);
    resumed.restore(fasttts::LoaderState::parse(original.state().to_string()));
    resumed.set_epoch(1);
    CHECK(clips_of(epoch_of(resumed, *this)) == std::vector(second.begin() + step, second.end()));
    CHECK(clips_of(epoch_of(resumed, *this)) == third);
  }
}

TEST_CASE_FIXTURE(Recordings, "loader: resuming decodes none of what came before") {
  options.on_error = OnError::skip;
  options.threads = 1;
  options.batch_seconds = 0.07;
  options.cache_bytes = 1 << 20;
  Loader loader(where(), clips, options);
  loader.restore({0, 1000000, 10, loader.plan().fingerprint()});
  loader.next(where());
  // The cache has all that was decoded: at most the two slots' clips.
  CHECK(loader.statistics().cached_bytes > 0);
  CHECK(loader.statistics().cached_bytes <= 2 * 500 * 4);
}

TEST_CASE_FIXTURE(Recordings,
                  "loader: a state of version 1 opens, and one for another plan is refused") {
  options.crop_samples = 390;
  Loader loader(where(), clips, options);
  const fasttts::LoaderState state =
      fasttts::LoaderState::parse("fasttts-loader 1 7 3 2 6272113164653858017.");
  loader.restore(state);
  const std::vector<Copied> rest = epoch_of(loader, *this);
  CHECK(rest[0].clips == Numbers{21, 22, 1, 5, 13});
  CHECK(to_vector(rest[0].columns.view()[1]) == Numbers{42, 22, 40, 5, 52});

  options.world_size = 2;
  Loader wider(where(), clips, options);
  CHECK_ERROR(wider.restore(state), "the clips, a budget or the world size has changed");
  wider.restore(loader.state());
  CHECK(wider.state().epoch == 4);
  CHECK_ERROR(loader.restore({7, 3, 99, state.fingerprint}), "the step is 99");
  CHECK_ERROR(fasttts::LoaderState::parse("fasttts-loader 2 0 0 0 0."), "it has version 2");
  CHECK_ERROR(fasttts::LoaderState::parse("fasttts-loader 1 7 3 2 44"), "cut short");
}

TEST_CASE_FIXTURE(Recordings, "loader: a jump leaves the batch in hand alone") {
  options.threads = 1;
  Loader loader(where(), clips, options);
  const auto batch = loader.next(where());
  loader.set_epoch(9);
  const Copied late(*batch);
  epoch_of(loader, *this);
  late.check(*this);
}

TEST_CASE_FIXTURE(Recordings, "loader: by default a bad clip stops it, in its batch's turn") {
  write(7, true);
  Loader loader(where(), clips, options);
  for (int step = 0; step < loader.steps(); ++step) {
    const Numbers planned = loader.plan().batch({}, step, 0).clips;
    if (std::count(planned.begin(), planned.end(), 7) > 0) {
      CHECK_ERROR(loader.next(where()), "7.wav has samples that are NaN");
    } else {
      CHECK(loader.next(where())->clips == planned);
    }
  }
  write_bytes(clips[15].audio.path, "");
  std::filesystem::remove(clips[3].audio.path);
  CHECK_ERROR(Loader(where(), clips, options), "/3.wav does not exist");
}

TEST_CASE_FIXTURE(Recordings, "loader: skipping keeps the ranks in step") {
  std::filesystem::remove(clips[3].audio.path);
  Numbers expected(count, 1);
  for (const int clip : {3, 8, 9, 13, 16, 21}) expected[clip] = 0;
  for (const int clip : {8, 9, 13, 16, 21}) write(clip, true);
  options.on_error = OnError::skip;
  options.world_size = 2;
  // Batches of one clip lose all their rows.
  for (const auto& [seconds, shapes] : {std::pair{0.25, 0}, {0.25, 2}, {0.07, 0}, {0.07, 1}}) {
    options.batch_seconds = seconds;
    options.shapes = shapes;
    Numbers uses;
    std::set<std::int64_t> named;
    for (options.rank = 0; options.rank < 2; ++options.rank) {
      Loader loader(where(), clips, options, tokens);
      const std::vector<Copied> batches = epoch_of(loader, *this);
      REQUIRE(static_cast<std::int64_t>(batches.size()) == loader.steps());
      for (int step = 0; step < loader.steps(); ++step) {
        const fasttts::BatchShape planned = loader.plan().batch({}, step, options.rank).shape;
        const Numbers& lengths = batches[step].host_lengths;
        const Shape<2> tight{static_cast<std::int64_t>(lengths.size()),
                             *std::max_element(lengths.begin(), lengths.end())};
        CHECK(batches[step].audio.view().shape() ==
              (shapes > 0 ? Shape<2>{planned.clips, planned.samples} : tight));
      }
      count_uses(batches, uses);
      for (const fasttts::LeftOut& bad : loader.skipped()) named.insert(bad.clip);
    }
    CHECK(uses == expected);
    CHECK(named == std::set<std::int64_t>{3, 8, 9, 13, 16, 21});
  }
}

TEST_CASE_FIXTURE(Recordings, "loader: a stand-in may need a larger shape") {
  write(0, true);  // The shortest, and alone in its shape.
  options = {8000, 0.07};
  options.on_error = OnError::skip;
  options.shapes = count;
  Loader loader(where(), clips, options);
  CHECK(epoch_of(loader, *this).size() == count);
}

TEST_CASE_FIXTURE(Recordings, "loader: a corpus that goes bad is an error, and not a hang") {
  options.on_error = OnError::skip;
  Loader loader(where(), clips, options);
  for (const fasttts::Clip& clip : clips) write_audio(clip.audio.path, tone(900), 8000);
  CHECK_ERROR(loader.next(where()), "has changed its length");
}

TEST_CASE_FIXTURE(Recordings, "loader: clips that the options rule out are reported") {
  options.min_seconds = 0.0501;
  options.batch_tokens = 4;
  const Loader loader(where(), clips, options, tokens);
  REQUIRE(loader.excluded().size() == 5);
  CHECK(loader.excluded()[0].reason ==
        clips[0].audio.path + " has 0.05 s and 1 tokens, which is under min_seconds");
  CHECK(loader.excluded()[1].clip == 4);
}

TEST_CASE_FIXTURE(Recordings, "loader: bad options are named") {
  CHECK_ERROR(Loader(where(), clips, {}), "sample_rate is 0");
  CHECK_ERROR(Loader(where(), clips, {8000, NAN}), "batch_seconds is nan");
  CHECK_ERROR(Loader(where(), clips, {8000, 0.01}), "no clip is usable. For one, ");
  CHECK_ERROR(Loader(where(), {}, options), "no clip is usable");
  CHECK_ERROR(Loader(where(), clips, {8000, 1, 0, 2, 2}), "rank is 2, but must be from 0 to 1");
  CHECK_ERROR(Loader(where(), clips, options, {{1}}), "there are 23 clips, but tokens for 1");
  options.prefetch_bytes = 100;
  CHECK_ERROR(Loader(where(), clips, options), "prefetch_bytes is 100, but two batches need");
}

}  // namespace
}  // namespace test
