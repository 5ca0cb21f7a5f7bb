// Changes the rows of a table that a list of indices picks.
#pragma once

#include "primitive/indexing/indexed_rows.h"

namespace dnnl_ops {

enum class Update { kReplace, kAdd, kMultiply, kMax, kMin, kMean };

// Combines each row of the list with its row of the table, in the order of the list. The table's
// outer size is 1. Only kReplace takes the 16-bit and float8 types, and kMean does not take bool.
// A mean counts the table's own row too, and for integers is rounded down.
void RunUpdateRows(Update update, int dtype, const IndexedRows& rows, const void* list,
                   void* table);

}  // namespace dnnl_ops
