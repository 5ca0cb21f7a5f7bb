#pragma once

// The library is built with hidden visibility, so that it can share a process with any framework.
#define DNNL_OPS_API __attribute__((visibility("default")))
