#include "modelfile/safetensors.h"

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/json_library.h"
#include "param/dtype.h"

namespace gradwell {
namespace {

using SortedJson = nlohmann::json;

constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.
constexpr std::string_view kMetadataKey = "__metadata__";
constexpr std::array<std::string_view, kDTypeCount> kTypeCodes = {"F32", "F64", "I32",
                                                                  "U32", "I64", "U64"};

// Zero if the bytes cannot start a safetensors file.
uint64_t HeaderSize(Bytes start) {
  uint64_t size = 0;
  if (start.size() <= sizeof size || start[sizeof size] != std::byte{'{'}) return 0;
  std::memcpy(&size, start.data(), sizeof size);
  return size <= kMaxHeaderBytes ? size : 0;
}

SafetensorsFile::Array ParseArray(const std::string& name, const SortedJson& entry, Bytes data) {
  const auto code = entry.at("dtype").get<std::string>();
  const auto* type = std::find(kTypeCodes.begin(), kTypeCodes.end(), code);
  if (type == kTypeCodes.end())
    Fail("{} has type {}, which Gradwell does not use", Quoted(name), Quoted(code));
  const auto dtype = static_cast<DType>(type - kTypeCodes.begin());
  auto shape = entry.at("shape").get<Shape>();
  const auto [begin, end] = entry.at("data_offsets").get<std::array<uint64_t, 2>>();
  if (begin > end || end > data.size())
    Fail("{} lies past its end (is it cut short?)", Quoted(name));
  const Bytes bytes = data.subspan(begin, end - begin);
  const size_t size = DTypeSize(dtype);
  if (bytes.size() % size != 0 || CountElements(shape) != bytes.size() / size ||
      reinterpret_cast<uintptr_t>(bytes.data()) % size != 0) {
    Fail("the bytes of {} are misaligned, or do not fit shape {}", Quoted(name), ShapeText(shape));
  }
  return {dtype, std::move(shape), bytes};
}

}  // namespace

std::string EncodeSafetensorsHeader(const std::vector<ArrayInfo>& arrays,
                                    const Metadata& metadata) {
  SortedJson header = {{kMetadataKey, metadata}};
  uint64_t offset = 0;
  for (const auto& [name, dtype, shape] : arrays) {
    if (header.contains(name)) Fail("two entries of the model would be named {}", Quoted(name));
    const uint64_t end = offset + CountElements(shape).value() * DTypeSize(dtype);
    header[name] = {{"dtype", kTypeCodes.at(static_cast<size_t>(dtype))},
                    {"shape", shape},
                    {"data_offsets", {offset, end}}};
    offset = end;
  }
  std::string text = header.dump();
  text.resize(RoundUp(text.size(), sizeof(uint64_t)), ' ');
  const uint64_t size = text.size();
  if (size > kMaxHeaderBytes)
    Fail("the model's header would take {} bytes, which is too many", size);
  return std::string(AsText(std::as_bytes(std::span(&size, 1)))) + text;
}

bool LooksLikeSafetensors(const std::string& path) {
  std::array<std::byte, sizeof(uint64_t) + 1> start{};
  File::Open(path).ReadAt(0, start);
  return HeaderSize(start) != 0;
}

SafetensorsFile::SafetensorsFile(const std::string& path, MappedFile::Access access)
    : file_(path, access) {
  try {
    Parse();
  } catch (const SortedJson::exception& error) {
    Fail("{} is not a usable safetensors file: its header is damaged ({})", path, error.what());
  } catch (const InvalidArgument& error) {
    Fail("{} is not a usable safetensors file: {}", path, error.what());
  }
}

Bytes SafetensorsFile::header() const {
  return bytes().first(sizeof(uint64_t) + HeaderSize(bytes()));
}

void SafetensorsFile::Parse() {
  const uint64_t size = HeaderSize(file_.bytes());
  if (size == 0) Fail("it does not start like one");
  const Bytes rest = file_.bytes().subspan(sizeof size);
  if (size > rest.size()) Fail("it is cut short");
  const SortedJson header = SortedJson::parse(AsText(rest.first(size)));
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      metadata_ = item.value().get<Metadata>();
    } else {
      arrays_.emplace(item.key(), ParseArray(item.key(), item.value(), rest.subspan(size)));
    }
  }
}

}  // namespace gradwell
