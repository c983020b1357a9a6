#include "fasttts/layers/gan.hpp"

#include "layers/means.hpp"

#ifdef FASTTTS_LOOPS_ON_CUDA
#include "layers/means.cuh"
#else
#include "layers/means_cpu.hpp"
#endif

namespace fasttts {
namespace {

namespace lists = detail::lists;
using lists::Where;
using Space = SpaceOf<Where>;
using Mean = lists::Mean<Space>;

Mean mean_of(const FeatureMaps<Space>& maps) {
  return {maps.generated, maps.real, 0, maps.grad_generated, maps.grad_real};
}

Mean mean_of(const DiscriminatorScores<Space>& each) {
  return {each.scores, {}, each.target, each.gradient, {}};
}

void check_entry(const lists::EntryCheck& check, const FeatureMaps<Space>& maps) {
  const Shape<2>& shape = maps.real.shape();
  check.input("real", maps.real, shape);
  check.input("generated", maps.generated, shape);
  check.optional_output("grad_real", maps.grad_real, shape);
  check.optional_output("grad_generated", maps.grad_generated, shape);
}

void check_entry(const lists::EntryCheck& check, const DiscriminatorScores<Space>& each) {
  check.input("scores", each.scores, each.scores.shape());
  check.optional_output("gradient", each.gradient, each.scores.shape());
}

enum class Pass { forward, backward };

/// The order of a sum follows from the joined rows, so the forward pass ignores the gradients.
template <class Entry>
auto checked_means(const char* operation, Pass pass, const std::vector<Entry>& list,
                   float weight = 1) {
  detail::Check(operation).that(!list.empty(), "the list is empty");
  for (std::size_t i = 0; i < list.size(); ++i) check_entry({operation, i}, list[i]);
  const auto mean_at = [&list, pass](std::int64_t i) {
    Mean mean = mean_of(list[i]);
    if (pass == Pass::forward) mean.grad_x = mean.grad_y = {};
    lists::join_rows(mean.x.shape(), detail::loops::max_size, mean.x, mean.y, mean.grad_x,
                     mean.grad_y);
    return mean;
  };
  const bool has_maps = std::is_same_v<Entry, FeatureMaps<Space>>;
  return lists::Means{operation, has_maps ? lists::Distance::absolute : lists::Distance::squared,
                      weight, static_cast<std::int64_t>(list.size()), mean_at};
}

template <class Means>
std::int64_t workspace_bytes(Where where, const Means& means) {
  detail::Carver measure;
  lists::take_sums(where, measure, means);
  return measure.bytes();
}

template <class Means>
void forward(Where where, const Means& means, View<float, 1, Space> loss,
             View<float, 1, Space> terms, Workspace<Space> workspace) {
  const detail::Check check(means.operation);
  check.output("loss", loss, {1});
  check.optional_output("terms", terms, {means.count});
  check.workspace(workspace, workspace_bytes(where, means));
  detail::Carver carver(workspace.data());
  lists::add_means(where, means, loss, terms, lists::take_sums(where, carver, means));
}

}  // namespace

template <>
void feature_matching_loss(Where where, const std::vector<FeatureMaps<Space>>& maps, float weight,
                           View<float, 1, Space> loss, Workspace<Space> workspace) {
  forward(where, checked_means("feature_matching_loss", Pass::forward, maps, weight), loss, {},
          workspace);
}

template <>
std::int64_t feature_matching_loss_workspace_bytes(Where where,
                                                   const std::vector<FeatureMaps<Space>>& maps) {
  return workspace_bytes(where, checked_means("feature_matching_loss", Pass::forward, maps));
}

template <>
void feature_matching_loss_backward(Where where, const std::vector<FeatureMaps<Space>>& maps,
                                    float weight, View<const float, 1, Space> grad_loss) {
  constexpr const char* name = "feature_matching_loss_backward";
  detail::Check(name).input("grad_loss", grad_loss, {1});
  lists::add_means_backward(where, checked_means(name, Pass::backward, maps, weight), grad_loss,
                            {});
}

template <>
void least_squares_loss(Where where, const std::vector<DiscriminatorScores<Space>>& list,
                        View<float, 1, Space> loss, View<float, 1, Space> terms,
                        Workspace<Space> workspace) {
  forward(where, checked_means("least_squares_loss", Pass::forward, list), loss, terms, workspace);
}

template <>
std::int64_t least_squares_loss_workspace_bytes(
    Where where, const std::vector<DiscriminatorScores<Space>>& list) {
  return workspace_bytes(where, checked_means("least_squares_loss", Pass::forward, list));
}

template <>
void least_squares_loss_backward(Where where, const std::vector<DiscriminatorScores<Space>>& list,
                                 View<const float, 1, Space> grad_loss,
                                 View<const float, 1, Space> grad_terms) {
  constexpr const char* name = "least_squares_loss_backward";
  const detail::Check check(name);
  const auto means = checked_means(name, Pass::backward, list);
  if (grad_loss.data() != nullptr) check.input("grad_loss", grad_loss, {1});
  if (grad_terms.data() != nullptr) check.input("grad_terms", grad_terms, {means.count});
  lists::add_means_backward(where, means, grad_loss, grad_terms);
}

}  // namespace fasttts
