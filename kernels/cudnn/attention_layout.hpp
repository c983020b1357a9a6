// What a cuDNN plan is made for, and the checks that a call keeps to it.
#pragma once

#include <unordered_map>

#include "fasttts/attention/detail/problem.hpp"

namespace fasttts::detail {

/// cuDNN's names for the tensors of a graph.
enum CudnnTensor : std::int64_t {
  queries_id = 1,
  keys_id,
  values_id,
  output_id,
  saved_id,
  gradient_id,
  grad_queries_id,
  grad_keys_id,
  grad_values_id,
  query_lengths_id,
  key_lengths_id,
  seed_id,
  offset_id,
};

using CudnnPointers = std::unordered_map<std::int64_t, void*>;

struct CudnnLayout {
  Shape<4> shape;
  Shape<4> strides;
  bool is_bfloat16;
  bool is_ragged;
  AttentionOptions options;

  CudnnLayout(const Check& check, const AttentionInputs<Device>& like,
              const AttentionOptions& given)
      : shape(like.queries.shape()),
        strides(strides_of(like.queries)),
        is_bfloat16(like.queries.holds<BFloat16>()),
        is_ragged(has_lengths(like)),
        options(given) {
    check.that(!options.proximal_bias && !options.band_limit,
               "cuDNN has no proximal bias or band limit: use relative_attention");
    check.that(!like.queries.holds<float>(), "queries are float32, but must have 16 bits");
    check.that(shape[0] > 0 && shape[2] > 1 && shape[3] % 8 == 0 && shape[3] <= 128,
               "queries have shape ", Printed<4>{shape},
               ", but need an item and two tokens, and d must be a multiple of 8 up to 128");
    check.that(options.dropout != 1, "dropout is 1, but must be less");
    check.that(strides[3] == 1 && (strides[0] | strides[1] | strides[2]) % 8 == 0,
               "queries have strides ", Printed<4>{strides},
               ", but the last must be 1, and the others multiples of 8");
    pointers(check, like);
  }

  /// Checks the inputs, and returns where they are.
  CudnnPointers pointers(const Check& check, const AttentionInputs<Device>& inputs) const {
    check.that(checked(check, inputs, options).slots == 0,
               "cuDNN has no tables: use relative_attention");
    CudnnPointers all{{queries_id, pointer(check, "queries", inputs.queries)},
                      {keys_id, pointer(check, "keys", inputs.keys)},
                      {values_id, pointer(check, "values", inputs.values)}};
    check.that(has_lengths(inputs) == is_ragged, "the plan was made ",
               is_ragged ? "with" : "without", " lengths");
    LengthsAccess::visit(inputs.lengths, true, [&](auto lengths) {
      check.that(sizeof(*lengths.data()) == 4 && lengths.is_contiguous(),
                 "lengths must be contiguous int32");
      all[query_lengths_id] = all[key_lengths_id] = writable(lengths.data());
      return true;
    });
    if (options.dropout > 0) {
      check.that(inputs.dropout_seed.holds<std::int64_t>(), "dropout_seed must be int64");
      // cuDNN also wants a place in the seed's stream, and any number will do.
      all[seed_id] = all[offset_id] = writable(inputs.dropout_seed.data());
    }
    return all;
  }

  template <class Tensor>
  void* pointer(const Check& check, const char* name, const Tensor& tensor) const {
    check.output(name, tensor, shape);  // Outputs have the strides of inputs.
    check.that(is_bfloat16 ? tensor.template holds<BFloat16>() : tensor.template holds<Float16>(),
               name, " must be ", is_bfloat16 ? "bfloat16" : "float16", ", as the plan is");
    check.that(strides_of(tensor) == strides, name, " has strides ", Printed<4>{strides_of(tensor)},
               ", but the plan has ", Printed<4>{strides});
    check.that(bit_cast<std::uintptr_t>(tensor.data()) % 16 == 0, name,
               " must be aligned to 16 bytes");
    return writable(tensor.data());
  }

  void* saved(const Check& check, DeviceView<const float, 3> view) const {
    check.input("saved", view, {shape[0], shape[1], shape[2]});
    check.that(view.is_contiguous() && bit_cast<std::uintptr_t>(view.data()) % 16 == 0,
               "saved must be contiguous, and aligned to 16 bytes");
    return writable(view.data());
  }

 private:
  /// cuDNN takes inputs and outputs alike.
  static void* writable(const void* data) { return const_cast<void*>(data); }

  template <class Tensor>
  static Shape<4> strides_of(const Tensor& tensor) {
    return tensor.visit([](auto view) { return view.strides(); });
  }

  static bool has_lengths(const AttentionInputs<Device>& inputs) {
    return LengthsAccess::visit(inputs.lengths, false, [](auto) { return true; });
  }
};

}  // namespace fasttts::detail
