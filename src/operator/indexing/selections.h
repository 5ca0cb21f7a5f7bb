// The ways in which an array of indices, input 1, selects rows of a dense table. Gathers and
// scatters share them.
#pragma once

#include "dnnl_ops/ops/selection.h"
#include "operator/attributes.h"
#include "operator/call.h"
#include "primitive/indexing/indexed_rows.h"

namespace dnnl_ops {

struct Selection {
  IndexedRows rows;
  // Of both the table and the list.
  Form form = Form::Plain();
};

// Each of these declares and checks its attributes, gives the shape of what is selected, and makes
// the selection. Select takes at least one index, and refuses the call if one is out of range.
struct Take {
  using Param = TakeParam;
  static void Declare(Fields& fields, Param& param);
  static void Check(const Param& param);
  static TShape Shape(const Param& param, const TShape& data, const TShape& indices);
  static Selection Select(Call& call, const Param& param, const TShape& data);
};

struct Pick {
  using Param = PickParam;
  static void Declare(Fields& fields, Param& param);
  static void Check(const Param& param);
  static TShape Shape(const Param& param, const TShape& data, const TShape& indices);
  static Selection Select(Call& call, const Param& param, const TShape& data);
};

struct GatherElements {
  using Param = GatherElementsParam;
  static void Declare(Fields& fields, Param& param);
  static void Check(const Param& param);
  static TShape Shape(const Param& param, const TShape& data, const TShape& indices);
  static Selection Select(Call& call, const Param& param, const TShape& data);
};

struct GatherND {
  using Param = GatherNDParam;
  static void Declare(Fields& fields, Param& param);
  static void Check(const Param& param);
  static TShape Shape(const Param& param, const TShape& data, const TShape& indices);
  static Selection Select(Call& call, const Param& param, const TShape& data);
};

// Turns the plain (outer, count, inner) array of indices along the table's axis into positions in
// the flattened table.
void LocateAlongAxis(const AxisShape& table, int64_t count, int64_t* indices);

}  // namespace dnnl_ops
