// Swapping by the library itself, for memory that it knows will seldom be read again.
//
// The pages are written to a file without a name, which is then mapped where they were. So every
// pointer stays valid and reads the same bytes, even in another thread during the move. Nothing
// else can open the file, and it ends with the buffer.
#pragma once

#include "runtime/memory.h"

namespace dnnl_ops {

// Nothing may write to the buffer meanwhile. It stays as it is, and the result is false, if it
// shares its pages with the heap or if no folder on a disk can take it.
bool MoveToFile(const Buffer& buffer);

// Gives back the pages that reading has brought in since. It would undo a write after the move.
void DropFilePages(const Buffer& buffer);

}  // namespace dnnl_ops
