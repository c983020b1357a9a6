// The dropout mask: a pure function of the seed, the item, the head, the query and the key.
//
// One Philox draw decides the 8 cells of a 16 x 16 square that one lane of a tensor core holds:
// the queries {0, 8} + a and the keys {0, 1, 8, 9} + 2 * b, for a below 8 and b below 4.
//
// So `DropoutMask::kept` takes `row` = 8 * (query / 16) + a and `column` = 4 * (key / 16) + b, and
// a cell has the bit number 4 * (key / 8 % 2) + 2 * (query / 8 % 2) + key % 2.
#pragma once

#include "fasttts/core/detail/dropout.hpp"
