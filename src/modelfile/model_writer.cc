#include "modelfile/model_writer.h"

#include <algorithm>

#include "base/checksum.h"
#include "base/fail.h"
#include "base/utf8.h"
#include "modelfile/model_file.h"
#include "param/dtype.h"

namespace gradwell {

std::string WriteModel(std::vector<ModelPart> parts, Metadata metadata, FileSystem::Writer& file) {
  std::sort(parts.begin(), parts.end(),
            [](const ModelPart& a, const ModelPart& b) { return a.spec.name < b.spec.name; });
  std::vector<Spec> specs;
  std::vector<std::pair<ArrayInfo, const ModelPart::Stream*>> entries;
  for (const ModelPart& part : parts) {
    const Spec& spec = specs.emplace_back(part.spec);
    const auto rows = static_cast<int64_t>(part.rows);
    if (!IsUtf8Text(spec.name))
      Fail("a model cannot hold {}, whose name is not UTF-8 text", Quoted(spec.name));
    if (spec.is_table) {
      entries.push_back({{IdsEntry(spec.name), DType::kInt64, {rows}}, &part.ids});
      entries.push_back(
          {{ValuesEntry(spec.name), spec.dtype, {rows, spec.shape[0]}}, &part.values});
    } else {
      entries.push_back({{spec.name, spec.dtype, spec.shape}, &part.values});
    }
  }
  std::stable_partition(entries.begin(), entries.end(),
                        [](const auto& entry) { return DTypeSize(entry.first.dtype) == 8; });
  std::vector<ArrayInfo> infos;
  infos.reserve(entries.size());
  for (const auto& [info, stream] : entries) infos.push_back(info);
  AddModelMetadata(specs, metadata);
  const std::string header = EncodeSafetensorsHeader(infos, metadata);

  Checksum checksum;
  uint64_t written = 0;
  const ModelPart::Sink sink = [&](Bytes bytes) {
    checksum.Add(bytes);
    file.Append(bytes);
    written += bytes.size();
  };
  sink(AsBytes(header));
  for (const auto& [info, stream] : entries) {
    written = 0;
    (*stream)(sink);
    if (written != CountElements(info.shape).value() * DTypeSize(info.dtype)) {
      Fail<Error>("{} came to {} bytes, which is not its shape {}", Quoted(info.name), written,
                  ShapeText(info.shape));
    }
  }
  std::string digits = ChecksumText(checksum.value());
  file.WriteAt(FindModelChecksum(header), AsBytes(digits));
  return digits;
}

}  // namespace gradwell
