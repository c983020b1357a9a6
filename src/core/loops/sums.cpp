#include "core/loops/loops.hpp"

namespace fasttts::detail::loops {
namespace {

struct AddPartialSums : RowWise {
  template <class Row>
  FASTTTS_FORMULA void operator()(Row& row) const {
    row.store(0, row.sum([](const auto& term) { return term; }));
  }
};

}  // namespace

void run_sums(const char* operation, Where where, const JobList<SumJob>& jobs) {
  run_jobs(operation, where, AddPartialSums{}, jobs);
}

}  // namespace fasttts::detail::loops
