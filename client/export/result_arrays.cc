#include "client/export/result_arrays.h"

#include <algorithm>
#include <cmath>

#include "client/element_types.h"
#include "client/import/timing.h"
#include "onset/v1/feature_set.pb.h"
#include "workers/results/dataset.h"
#include "workers/results/result_type.h"

namespace onset::files {
namespace {

// Emits bytes of the arrays at each position, in order.
using EmitPart = std::function<absl::Status(int64_t index, std::string_view bytes)>;
using ProduceParts = std::function<absl::Status(const EmitPart&)>;

absl::Status EmitConvertedBytes(Element to, Element from, std::string_view bytes,
                                const Emit& emit) {
  if (to == from) return emit(bytes);
  std::vector<double> values(bytes.size() / from.size);
  ConvertToDoubles(from, bytes, values);
  if (to == kFloat64) return emit(ViewBytes<double>(values));
  return emit(ViewBytes<float>(std::vector<float>(values.begin(), values.end())));
}

absl::Status EmitNans(Element element, int64_t count, const Emit& emit) {
  if (count < 0) {
    return MakeError(absl::StatusCode::kDataLoss,
                     "an array has {} more elements than its result declares", -count);
  }
  const std::vector<double> nans(std::min<int64_t>(count, 1 << 16), NAN);
  for (; count > 0; count -= std::ssize(nans)) {
    const auto block = std::span(nans).first(std::min(count, std::ssize(nans)));
    ONSET_RETURN_IF_ERROR(EmitConvertedBytes(element, kFloat64, ViewBytes<double>(block), emit));
  }
  return absl::OkStatus();
}

// Arrays of `lengths` rows, as one of shape (position, longest, row...).
OutputArray MakePaddedArray(const std::string& name, const Shape& lengths, const Shape& row,
                            Element stored, ProduceParts parts) {
  const auto [shortest, longest] = std::ranges::minmax(lengths);
  OutputArray array{.name = name, .shape = {std::ssize(lengths), longest}, .element = stored};
  array.shape.insert(array.shape.end(), row.begin(), row.end());
  if (shortest < longest && stored.kind != ElementKind::kFloat)
    array.element = stored.size <= 2 ? kFloat32 : kFloat64;
  array.produce = [parts = std::move(parts), stored, element = array.element,
                   shape = array.shape](const Emit& emit) {
    const int64_t part_size = CountElements(std::span(shape).subspan(1));
    int64_t written = 0;
    const auto pad_to = [&](int64_t count) {
      if (count != written && element.kind != ElementKind::kFloat) {
        return MakeError(absl::StatusCode::kDataLoss, "the arrays have {} elements; expected {}",
                         written, count);
      }
      return EmitNans(element, count - std::exchange(written, count), emit);
    };
    ONSET_RETURN_IF_ERROR(parts([&](int64_t index, std::string_view bytes) {
      if (written < index * part_size) ONSET_RETURN_IF_ERROR(pad_to(index * part_size));
      written += std::ssize(bytes) / stored.size;
      return EmitConvertedBytes(element, stored, bytes, emit);
    }));
    return pad_to(shape[0] * part_size);
  };
  return array;
}

ProduceParts MakeStoredProducer(ResultSource& source, const ArraySlice& slice) {
  return [&source, slice](const EmitPart& emit) {
    return ReadBytes(source, slice, [&](const v1::Chunk& chunk, std::string_view bytes) {
      return emit(chunk.index() - slice.index, bytes);
    });
  };
}

OutputArray MakeNumberArray(const std::string& name, Shape shape, std::vector<double> values) {
  return {.name = name,
          .shape = std::move(shape),
          .element = kFloat64,
          .produce = [values = std::move(values)](const Emit& emit) {
            return emit(ViewBytes<double>(values));
          }};
}

OutputArray MakeStringArray(const std::string& name,
                            const google::protobuf::RepeatedPtrField<std::string>& strings) {
  return {.name = name, .shape = {strings.size()}, .strings = {strings.begin(), strings.end()}};
}

}  // namespace

std::vector<std::string> ResultArrays::ListNames() const {
  using Names = std::vector<std::string>;
  if (v1::DatasetInfo info; result_.detail().UnpackTo(&info)) {
    return info.masked() ? Names{"frames", "times", "mask"} : Names{"frames", "times"};
  }
  const ResultType type = GetResultType(result_);
  if (type == ResultType::kFeatures) return Names{"values", "times"};
  if (type == ResultType::kModel) return Names{"weights", "ends"};
  if (type == ResultType::kFit) return Names{"fitted", "observed", "simulated"};
  if (type == ResultType::kDesign) return Names{"simulated", "observed"};
  return Names();
}

absl::StatusOr<OutputArray> ResultArrays::GetArray(const std::string& name) const {
  const bool dataset = result_.detail().Is<v1::DatasetInfo>();
  const bool has_times = dataset || result_.detail().Is<v1::FeaturesInfo>();
  if (has_times && (run_.value_or(0) < 0 || run_.value_or(0) >= result_.runs().rows_size())) {
    return MakeInvalidArgumentError("there is no run {}; expected 0 <= run < {}", run_.value_or(0),
                                    result_.runs().rows_size());
  }
  if (dataset && name == "frames") return GetFrames();
  if (has_times && name == "times") return GetTimes();
  return GetStoredArray(name);
}

Shape ResultArrays::GetRunLengths() const {
  if (run_) return {result_.runs().rows(*run_).frames()};
  Shape lengths;
  for (const v1::Run& run : result_.runs().rows()) lengths.push_back(run.frames());
  return lengths;
}

absl::StatusOr<OutputArray> ResultArrays::GetFrames() const {
  ONSET_ASSIGN_OR_RETURN(const DatasetReader reader, DatasetReader::Open(source_, result_));
  const FrameRange range = {.first_run = run_.value_or(0), .run_count = run_ ? 1 : 0};
  ProduceParts parts =
      MakeStoredProducer(source_, {result_.id(), "frames", range.first_run, range.run_count});
  if (reader.is_replayed()) {
    parts = [reader, range](const EmitPart& emit) {
      return reader.ForEachFrame<float>(range,
                                        [&](int64_t run, int64_t, std::span<const float> values) {
                                          return emit(run - range.first_run, ViewBytes(values));
                                        });
    };
  }
  OutputArray frames = MakePaddedArray(
      "frames", GetRunLengths(), reader.frame_shape(),
      reader.is_replayed() ? kFloat32 : ToElement(reader.info().element_type()), std::move(parts));
  frames.axes = "NTCYX";
  return frames;
}

absl::StatusOr<OutputArray> ResultArrays::GetTimes() const {
  v1::DatasetInfo dataset;
  v1::FeaturesInfo features;
  const bool is_dataset = result_.detail().UnpackTo(&dataset);
  result_.detail().UnpackTo(&features);
  if (dataset.uneven_times() || features.uneven_times()) return GetStoredArray("times");
  const Timing timing = {is_dataset ? dataset.frame_interval() : features.frame_interval()};
  const Shape lengths = GetRunLengths();
  return MakePaddedArray("times", lengths, {}, kFloat64, [timing, lengths](const EmitPart& emit) {
    for (int64_t run = 0; run < std::ssize(lengths); ++run) {
      ONSET_RETURN_IF_ERROR(emit(run, ViewBytes<double>(timing.GetTimes(lengths[run]))));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<OutputArray> ResultArrays::GetStoredArray(const std::string& name) const {
  const ArraySlice slice = {result_.id(), name, run_.value_or(0), run_ ? 1 : 0};
  v1::ArrayQuery query;
  query.set_result(slice.result);
  query.set_name(name);
  query.set_index(slice.index);
  query.set_count(slice.count);
  // The last runs of features may have failed, and have no array.
  Shape lengths(result_.detail().Is<v1::FeaturesInfo>() && !run_ ? result_.runs().rows_size() : 1);
  Shape row;
  std::optional<Element> element;
  ONSET_RETURN_IF_ERROR(source_.ReadChunks(query, [&](const v1::Chunk& chunk) {
    if (element && !std::ranges::equal(row, chunk.row_shape())) {
      return MakeInvalidArgumentError(
          "the arrays called {} have rows of shape {} and {}; expected one shape, so select one "
          "with --run",
          name, FormatShape(row),
          FormatShape({chunk.row_shape().begin(), chunk.row_shape().end()}));
    }
    element = ToElement(chunk.element_type());
    row.assign(chunk.row_shape().begin(), chunk.row_shape().end());
    lengths.resize(std::max(std::ssize(lengths), chunk.index() - slice.index + 1));
    lengths[chunk.index() - slice.index] =
        (chunk.offset() + chunk.size()) / element->size / CountElements(row);
    return absl::OkStatus();
  }));
  if (!element)
    return MakeError(absl::StatusCode::kNotFound, "this result has no array called {}", name);
  OutputArray array =
      MakePaddedArray(name, lengths, row, *element, MakeStoredProducer(source_, slice));
  if (name == "values" && row.size() == 1) array.axes = "NTC";
  return array;
}

std::vector<OutputArray> ResultArrays::GetLabels() const {
  std::vector<OutputArray> arrays;
  if (const v1::Runs& runs = result_.runs(); !runs.parameters().empty() && !runs.rows().empty()) {
    std::vector<double> values;
    for (int run = 0; run < runs.rows_size(); ++run) {
      if (run == run_.value_or(run))
        values.insert(values.end(), runs.rows(run).values().begin(), runs.rows(run).values().end());
    }
    const Shape shape = {std::ssize(values) / runs.parameters_size(), runs.parameters_size()};
    arrays = {MakeNumberArray("parameters", shape, std::move(values)),
              MakeStringArray("parameter_names", runs.parameters())};
  }
  if (v1::DatasetInfo info; result_.detail().UnpackTo(&info)) {
    arrays.push_back(MakeStringArray("channels", info.channels()));
    arrays.push_back(MakeNumberArray("spacing", {}, {info.spacing()}));
  }
  if (v1::FeaturesInfo info; result_.detail().UnpackTo(&info))
    arrays.push_back(MakeStringArray("labels", info.labels()));
  return arrays;
}

OutputArray CastToFloats(OutputArray array, Element element) {
  array.produce = [produce = std::move(array.produce), from = array.element,
                   element](const Emit& emit) {
    return produce(
        [&](std::string_view bytes) { return EmitConvertedBytes(element, from, bytes, emit); });
  };
  array.element = element;
  return array;
}

}  // namespace onset::files
