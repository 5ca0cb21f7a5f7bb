// NumPy's formats, for the reader of `.params` too.
#pragma once

#include "dnnl_ops/io.h"
#include "io/bytes.h"

namespace dnnl_ops::io {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kZipMagic = "PK";
constexpr uint64_t kMostArraysInAFile = 1 << 20;

NDArray ReadNpy(ByteReader reader);
// A zip archive of `.npy` files, stored without compression.
NamedArrays ReadNpz(Input& archive);

}  // namespace dnnl_ops::io
