// NDArray, and the functions that make one.
#include <stdexcept>

#include "exchange.h"

namespace dnnl_ops::python {
namespace {

using namespace nb::literals;

Layout ToLayout(nb::handle layout, const TShape& shape) {
  const std::string name = layout.is_none() ? "plain" : FromText(layout);
  if (name == "plain") return Layout::Plain(shape);
  if (name == "channels-last") return Layout::ChannelsLast(shape);
  if (name == "blocked8") return Layout::Blocked(shape, 8);
  if (name == "blocked16") return Layout::Blocked(shape, 16);
  throw std::runtime_error(
      "the layout must be 'plain', 'channels-last', 'blocked8' or 'blocked16', not '" + name + "'");
}

const char* NameOfLayout(const Array& self) {
  const std::optional<Layout> layout = FindLayout(self.array);
  return layout ? LayoutName(*layout) : "indirect";
}

nb::object Strides(const Array& self) {
  const std::optional<Layout> layout = FindStrided(self.array);
  if (!layout) return nb::none();
  return ToTuple(layout->strides());
}

Array Copy(nb::handle source, nb::handle layout_name) {
  const NDArray values = Read(source).array;
  const Layout layout = ToLayout(layout_name, values.shape());
  return {Compute([&] { return values.Reorder(layout); })};
}

Array AsType(const Array& self, nb::handle type_name) {
  const int dtype = ToType(type_name);
  return {Compute([&] { return self.array.AsType(dtype); })};
}

// `target` is a plain array of the same shape.
void CopyInto(const Array& source, nb::handle target) {
  const NDArray to = ShareForWriting(target);
  Compute([&] {
    const bool converts = source.array.dtype() != to.dtype();
    (converts ? source.array.AsType(to.dtype()) : source.array)
        .SyncCopyToCPU(to.Write().raw(), to.shape().Size());
  });
}

void BindProperties(nb::class_<Array>& type) {
  type.def_prop_ro(
          "shape", [](const Array& self) { return ToTuple(self.array.shape()); },
          "The logical sizes, whatever the layout.")
      .def_prop_ro(
          "dtype", [](const Array& self) { return TypeName(self.array.dtype()); },
          "The element type's name, such as 'float32'.")
      .def_prop_ro("layout", NameOfLayout,
                   "'plain', 'channels-last', 'strided', 'blocked8', 'blocked16', or 'indirect' "
                   "for a view that no strides describe.")
      .def_prop_ro("strides", Strides, "In elements. None if blocked or indirect.");
}

void BindMethods(nb::class_<Array>& type) {
  type.def("astype", AsType, "dtype"_a,
           "Return a converted copy. Integers saturate and drop the fraction.")
      .def(
          "reshape",
          [](const Array& self, nb::handle shape) {
            return Array{self.array.Reshape(ToShape(shape)), self.read_only};
          },
          "shape"_a, "Return a view under another shape, of which one size may be -1.")
      .def(
          "transpose",
          [](const Array& self, nb::handle axes) {
            return Array{self.array.Transpose(axes.is_none() ? TShape() : ToShape(axes)),
                         self.read_only};
          },
          "axes"_a = nb::none(), "Return a view with the axes in this order, or else reversed.")
      .def(
          "mark_constant", [](const Array& self) { self.array.MarkConstant(); },
          "Promise that shared memory stays as it is, so that its packed forms may be kept.\n\n"
          "Call it again after a change. Exporting the array revokes the promise.")
      .def(
          "numpy", [](nb::handle self) { return InPython("to_numpy", self); },
          "Return a C-contiguous copy. Types that NumPy lacks come as float32, exactly.");
}

void BindProtocols(nb::class_<Array>& type) {
  type.def("__dlpack__", ToCapsule, nb::kw_only(), "stream"_a = nb::none(),
           "max_version"_a = nb::none(), "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", [](const Array& /*self*/) { return nb::make_tuple(1, 0); })
      .def(
          "__array__",
          [](nb::handle self, nb::handle dtype, nb::handle copy) {
            return InPython("as_numpy", self, dtype, copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def("__reduce__", [](nb::handle self) { return InPython("reduce", self); })
      .def("__repr__", [](nb::handle self) { return InPython("represent", self); });
}

}  // namespace

void BindArrays(nb::module_& module) {
  nb::class_<Array> type(module, "NDArray", nb::type_slots(kBufferSlots), nb::is_final(),
                         nb::is_weak_referenceable(),
                         "A handle on shared memory, with a shape, an element type and a layout.");
  type.def(
      "__init__",
      [](Array* self, nb::handle shape, nb::handle dtype, nb::handle layout_name) {
        const Layout layout = ToLayout(layout_name, ToShape(shape));
        const int flag = ToType(dtype);
        new (self) Array{Compute([&] { return NDArray(layout, flag); })};
      },
      "shape"_a, "dtype"_a = "float32", "layout"_a = nb::none(), "Make an array of zeros.");
  BindProperties(type);
  BindMethods(type);
  BindProtocols(type);
  type.attr("__module__") = "dnnl_ops";

  module.def("array", Copy, "source"_a.none(), "layout"_a = nb::none(),
             "Copy an array, a tensor or nested lists into a new NDArray, plain by default.");
  module.def("from_dlpack", Share, "source"_a.none(),
             "Share the memory of an array, a tensor or a DLPack capsule, or raise BufferError.");
  module.def("copy_into", CopyInto, "source"_a, "target"_a);
  module.def(
      "reinterpret",
      [](const Array& source, nb::handle dtype) {
        const int flag = ToType(dtype);
        if (TypeSize(flag) != TypeSize(source.array.dtype()))
          throw nb::type_error("the two types differ in size");
        const auto access = std::make_shared<ReadAccess>(source.array.Read());
        return Array{
            NDArray::Wrap(const_cast<void*>(access->raw()), access->layout(), flag, access), true};
      },
      "source"_a, "dtype"_a);
}

}  // namespace dnnl_ops::python
