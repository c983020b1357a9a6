#include "alignment/items.hpp"
#include "reference/alignment_block.hpp"
#include "support/call.hpp"
#include "support/matrices.hpp"

namespace test {
namespace {

using fasttts::Trials;

template <class Real>
void check_prior(Items<> batch, Layout layout, const fasttts::PriorOptions& options) {
  Tensor<Real, 3> prior(batch.shape(), layout);
  Call call(batch.frame_lengths, batch.token_lengths, prior, batch.status);
  call.run(unwatched, 0, [&](auto /*workspace*/) {
    fasttts::beta_binomial_prior(where(), call[batch.frame_lengths], call[batch.token_lengths],
                                 call[prior], call[batch.status], options);
  });
  for (int item = 0; item < batch.size(); ++item) {
    CAPTURE(item);
    const bool fits = batch.items[item].frames <= batch.extents.frames;
    const auto [frames, tokens] = fits ? batch.items[item] : Item{0, 0};
    CHECK(batch.status(item) == (fits ? Status::ok : Status::bad_length));
    const MatrixXd logs = reference::log_beta_binomial(
        frames, tokens, options.trials == Trials::tokens ? tokens : tokens - 1, options.scale);
    expect_corner(prior, item, options.log ? logs : logs.array().exp().matrix(),
                  options.log ? 1e-4 : 2e-5);
  }
}

TEST_CASE("prior: both conventions equal the beta-binomial") {
  for (int seed = 0; seed < cases(10); ++seed) {
    CAPTURE(seed);
    Random random(seed);
    const Item extents =
        seed < 2 ? Item{1001, 257} : Item{random.integer(1, 100), random.integer(1, 100)};
    std::vector<Item> items = ragged(random, 2, extents);
    items.insert(items.end(), {{1, 1}, {0, 1}, {1, 0}, {extents.frames + 1, 1}});
    const fasttts::PriorOptions options{seed % 3 == 2 ? 0.05F : 1,
                                        seed % 4 < 2 ? Trials::tokens_less_one : Trials::tokens,
                                        seed % 2 == 1};
    check_prior<float>({extents, items}, layouts[seed % 5], options);
  }
  check_prior<fasttts::Float16>({{40, 33}, {{40, 33}, {9, 20}}}, Layout::dense, {});
  check_prior<float>({{0, 0}, {{0, 0}}}, Layout::dense, {});
}

TEST_CASE("prior: the ends of the scale's range") {
  for (const float scale : {1e-6F, 1e6F})
    check_prior<float>({{50, 20}, {{50, 20}}}, Layout::dense, {scale, Trials::tokens, true});
  CHECK_ERROR(check_prior<float>({{1, 1}, {{1, 1}}}, Layout::dense, {0}), "scale is 0, but");
}

}  // namespace
}  // namespace test
