// A batch is copied out of its slot into new tensors or arrays, so that a user may keep it.
#include <nanobind/stl/string.h>

#include <fasttts/data/loader.hpp>

#include "native/corpus.hpp"

namespace fasttts::python {
namespace {

template <class Space>
using LoaderPointer = std::shared_ptr<Loader<Space>>;

using AnyLoader = AnySpace<LoaderPointer>;

/// Calls `use` with the loader, whichever memory space it fills.
template <class Use>
auto with_loader(const AnyLoader& any, Use use) {
  return std::visit([&](const auto& loader) { return use(*loader); }, any.held);
}

AnyLoader make(const Context& context, const Corpus& corpus, const LoaderOptions& options,
               const std::vector<std::vector<std::int64_t>>& tokens, const nb::callable& show) {
  return dispatch(context, [&](const auto& call) {
    using Made = Loader<SpaceOf<decltype(call.where)>>;
    return AnyLoader{watched(
        show, [&] { return std::make_shared<Made>(call.where, corpus.clips, options, tokens); })};
  });
}

/// `allocate(clips, samples, tokens)` gives a tensor for each view of a `Batch`, in order. Returns
/// the rest of the batch, or None at the end of an epoch.
nb::object next(const Context& context, const AnyLoader& any, const nb::callable& allocate) {
  return dispatch(context, [&](const auto& call) -> nb::object {
    auto& loader = *any.on(call.where);
    while (!unlocked([&] { return loader.wait_for(call.where, std::chrono::milliseconds(100)); })) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    const auto batch = loader.next(call.where);
    if (!batch) return nb::none();

    const auto to = nb::cast<std::vector<Tensor>>(
        allocate(batch->audio.extent(0), batch->audio.extent(1), batch->tokens.extent(1)),
        /*convert=*/false);
    const auto integers = [&](int index) {
      return view<std::int64_t, 1>(call, "a batch", to.at(index));
    };
    unlocked([&] {
      copy(call.where, batch->audio, view<float, 2>(call, "audio", to.at(0)));
      copy(call.where, batch->lengths, integers(1));
      copy(call.where, batch->offsets, integers(2));
      copy(call.where, batch->speaker_ids, integers(3));
      if (to.size() > 4) {
        copy(call.where, batch->tokens, view<std::int64_t, 2>(call, "tokens", to.at(4)));
        copy(call.where, batch->token_lengths, integers(5));
      }
      loader.release(call.where);
    });
    return nb::make_tuple(batch->clips, batch->host_lengths, batch->repeats);
  });
}

/// Returns the index and the reason of each clip from `first` on.
nb::list listed(const std::vector<LeftOut>& clips, std::size_t first) {
  nb::list all;
  for (std::size_t i = first; i < clips.size(); ++i)
    all.append(nb::make_tuple(clips[i].clip, bytes_of(clips[i].reason)));
  return all;
}

}  // namespace

void bind_loader(nb::module_& module) {
  using Options = LoaderOptions;
  nb::class_<Options>(module, "LoaderOptions")
      .def(nb::init<>())
      .def_rw("sample_rate", &Options::sample_rate)
      .def_rw("batch_seconds", &Options::batch_seconds)
      .def_rw("seed", &Options::seed)
      .def_rw("rank", &Options::rank)
      .def_rw("world_size", &Options::world_size)
      .def_rw("batch_tokens", &Options::batch_tokens)
      .def_rw("bucket_width", &Options::bucket_width)
      .def_rw("shapes", &Options::shapes)
      .def_rw("shuffle", &Options::shuffle)
      .def_rw("min_seconds", &Options::min_seconds)
      .def_rw("max_seconds", &Options::max_seconds)
      .def_rw("crop_samples", &Options::crop_samples)
      .def_rw("peak", &Options::peak)
      .def_rw("speakers", &Options::speakers)
      .def_rw("threads", &Options::threads)
      .def_rw("prefetch_bytes", &Options::prefetch_bytes)
      .def_rw("cache_bytes", &Options::cache_bytes)
      .def_rw("trim", &Options::trim)
      .def_rw("weights", &Options::weights)
      .def_rw("balance_speakers", &Options::balance_speakers)
      .def_rw("balance_languages", &Options::balance_languages)
      .def("skip", [](Options& options, bool skips) { options.on_error = on_error_of(skips); });

  nb::class_<AnyLoader>(module, "Loader")
      .def(
          "plan",
          [](const AnyLoader& any) {
            return with_loader(any, [](auto& loader) { return &loader.plan(); });
          },
          nb::rv_policy::reference_internal)
      .def("speakers",
           [](const AnyLoader& any) {
             return with_loader(any, [](auto& loader) { return loader.speakers(); });
           })
      .def("excluded",
           [](const AnyLoader& any) {
             return with_loader(any, [](auto& loader) { return listed(loader.excluded(), 0); });
           })
      .def("skipped",
           [](const AnyLoader& any, std::size_t first) {
             return with_loader(any, [&](auto& loader) { return listed(loader.skipped(), first); });
           })
      .def("state",
           [](const AnyLoader& any) {
             const LoaderState state =
                 with_loader(any, [](auto& loader) { return loader.state(); });
             return nb::make_tuple(LoaderState::version, state.seed, state.epoch, state.step,
                                   state.fingerprint);
           })
      .def(
          "restore",
          [](const AnyLoader& any, std::int64_t seed, std::int64_t epoch, std::int64_t step,
             std::int64_t fingerprint) {
            with_loader(any, [&](auto& loader) {
              loader.restore({seed, epoch, step, fingerprint});
            });
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def(
          "set_epoch",
          [](const AnyLoader& any, std::int64_t epoch) {
            with_loader(any, [&](auto& loader) { loader.set_epoch(epoch); });
          },
          nb::call_guard<nb::gil_scoped_release>())
      .def("statistics", [](const AnyLoader& any) {
        const LoaderStatistics all =
            with_loader(any, [](auto& loader) { return loader.statistics(); });
        return nb::make_tuple(all.consumer_wait_seconds, all.producer_wait_seconds,
                              all.prefetch_bytes, all.cached_bytes);
      });
  module.def("loader", make);
  module.def("next_batch", next);
}

}  // namespace fasttts::python
