#include "datasets/batch_data.h"

namespace gradwell {

void BatchData::AddRow(uint64_t row, uint64_t index, uint32_t file, uint64_t line,
                       std::string_view record) {
  rows.push_back(row);
  indices.push_back(index);
  files.push_back(file);
  lines.push_back(line);
  text += record;
  records.push_back(record);
}

void BatchData::FinishRows() {
  size_t start = 0;
  for (std::string_view& record : records) {
    record = std::string_view(text).substr(start, record.size());
    start += record.size();
  }
}

std::shared_ptr<BatchData> BatchData::WithOnly(std::span<const size_t> places) const {
  auto part = std::make_shared<BatchData>(*this);
  part->rows.clear();
  part->indices.clear();
  part->files.clear();
  part->lines.clear();
  part->records.clear();
  part->text.clear();
  for (const size_t i : places) {
    if (records.empty()) {
      part->rows.push_back(rows[i]);
      part->indices.push_back(indices[i]);
    } else {
      part->AddRow(rows[i], indices[i], files[i], lines[i], records[i]);
    }
  }
  part->FinishRows();
  return part;
}

}  // namespace gradwell
