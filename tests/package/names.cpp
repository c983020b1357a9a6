// The loader's templates name `Clip` from inside namespace detail. If another area had a private
// `Clip`, they would break whenever its header was included first.
#include <fasttts/fasttts.hpp>
#include <type_traits>

namespace fasttts::detail {
static_assert(std::is_same_v<Clip, fasttts::Clip>, "a private name hides fasttts::Clip");
}
