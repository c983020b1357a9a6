#pragma once

#include <fasttts/core.hpp>
#include <type_traits>

namespace example {

/// An array that the host and the operations both use. On the CPU there is only one copy.
template <class T, int Rank, class Where>
class Staged {
  using Space = fasttts::SpaceOf<Where>;
  static constexpr bool on_host = std::is_same_v<Space, fasttts::Host>;

 public:
  Staged(Where where, const fasttts::Shape<Rank>& shape) : where_(where), host_(shape) {
    if constexpr (!on_host) device_ = fasttts::Array<T, Rank, Space>(shape);
  }

  fasttts::HostView<T, Rank> host() { return host_.view(); }

  fasttts::View<T, Rank, Space> view() {
    if constexpr (on_host) {
      return host_.view();
    } else {
      return device_.view();
    }
  }

  fasttts::View<const T, Rank, Space> upload() {
    if constexpr (!on_host) fasttts::copy(where_, host(), view());
    return view();
  }

  fasttts::HostView<const T, Rank> download() {
    if constexpr (!on_host) fasttts::copy(where_, view(), host());
    fasttts::synchronize(where_);
    return host();
  }

 private:
  Where where_;
  fasttts::Array<T, Rank, fasttts::Host> host_;
  fasttts::Array<T, Rank, Space> device_;
};

}  // namespace example
