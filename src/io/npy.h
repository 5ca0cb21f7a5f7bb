// NumPy's formats, for the reader of `.params` too.
#pragma once

#include "dnnl_ops/io.h"

namespace dnnl_ops::io {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr std::string_view kZipMagic = "PK";

NDArray ReadNpy(std::string_view bytes);
// A zip archive of `.npy` files, stored without compression.
NamedArrays ReadNpz(std::string_view bytes);

}  // namespace dnnl_ops::io
