#include "server/http/gateway.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/empty.pb.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/ascii.h"
#include "base/status.h"
#include "onset/v1/results_service.pb.h"
#include "proto/wire/connection.h"
#include "proto/wire/json.h"
#include "proto/wire/study_text.h"
#include "server/coordinator_context.h"
#include "server/http/body.h"
#include "server/http/result_files.h"
#include "storage/compact_result.h"

namespace onset::http {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;
using google::protobuf::MethodDescriptor;

const MethodDescriptor* FindMethod(const std::string& name) {
  for (const char* service : {"Submissions", "Studies", "Results", "Admin"}) {
    const MethodDescriptor* method = google::protobuf::DescriptorPool::generated_pool()
                                         ->FindServiceByName(std::string("onset.v1.") + service)
                                         ->FindMethodByName(name);
    if (method != nullptr) return method;
  }
  return nullptr;
}

std::unique_ptr<Message> MakeMessage(const google::protobuf::Descriptor* type) {
  return std::unique_ptr<Message>(
      google::protobuf::MessageFactory::generated_factory()->GetPrototype(type)->New());
}

// A call of any method, which is cancelled when its HTTP client leaves.
class Call {
 public:
  Call(const std::shared_ptr<grpc::Channel>& channel, const MethodDescriptor& method,
       const Request& request)
      : request_(request),
        path_(fmt::format("/{}/{}", std::string(method.service()->full_name()),
                          std::string(method.name()))) {
    context_.AddMetadata("authorization", request.authorization);
    context_.AddMetadata(kIdempotencyHeader, request.idempotency_key);
    stream_ = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(&context_, path_,
                                                                                &queue_);
    stream_->StartCall(this);
    AwaitCompletion();
  }

  ~Call() {
    if (!is_finished_) {
      context_.TryCancel();
      Finish().IgnoreError();
    }
    queue_.Shutdown();
    AwaitCompletion();
  }

  // These return false once the call has ended; Finish then says why.
  bool Write(const Message& message) {
    stream_->Write(message, this);
    return AwaitCompletion();
  }
  bool EndWrites() {
    stream_->WritesDone(this);
    return AwaitCompletion();
  }
  bool Read(Message& message) {
    stream_->Read(&message, this);
    return AwaitCompletion();
  }

  absl::Status Finish() {
    grpc::Status status;
    stream_->Finish(&status, this);
    AwaitCompletion();
    is_finished_ = true;
    return ConvertFromGrpc(status);
  }

 private:
  bool AwaitCompletion() {
    constexpr auto kPollInterval = std::chrono::milliseconds(200);
    void* tag = nullptr;
    bool ok = false;
    while (queue_.AsyncNext(&tag, &ok, std::chrono::system_clock::now() + kPollInterval) ==
           grpc::CompletionQueue::TIMEOUT) {
      if (request_.is_cancelled()) context_.TryCancel();
    }
    return ok;
  }

  const Request& request_;
  const std::string path_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> stream_;
  bool is_finished_ = false;
};

absl::Status MergeQuery(const Query& query, Message& message) {
  for (const auto& [key, value] : query) {
    const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(key);
    // JSON takes a number in quotes, but not a truth value.
    const bool is_boolean = field != nullptr && field->type() == FieldDescriptor::TYPE_BOOL &&
                            (value == "true" || value == "false");
    ONSET_RETURN_IF_ERROR(MergeJson(
        fmt::format("{{{}:{}}}", QuoteToml(key), is_boolean ? value : QuoteToml(value)), message));
  }
  return absl::OkStatus();
}

// No TOML starts with a brace, so a study file needs no content type to be told from JSON.
absl::Status MergeBody(const std::string& body, Message& message) {
  const auto text = absl::StripLeadingAsciiWhitespace(body);
  if (text.empty()) return absl::OkStatus();
  const FieldDescriptor* toml = message.GetDescriptor()->FindFieldByName("toml");
  if (text.front() == '{' || toml == nullptr) return MergeJson(body, message);
  if (StripInvalidUtf8(body) != body)
    return MakeInvalidArgumentError("a study file must be saved as UTF-8");
  message.GetReflection()->SetString(&message, toml, body);
  return absl::OkStatus();
}

absl::Status ReadMessage(const Request& request, Message& message) {
  ONSET_ASSIGN_OR_RETURN(const Query query, ParseQuery(request));
  ONSET_RETURN_IF_ERROR(MergeQuery(query, message));
  ONSET_ASSIGN_OR_RETURN(const std::string body, ReadBody(request));
  return MergeBody(body, message);
}

bool MayHaveLongBody(const Request& request) {
  constexpr uint64_t kMaxShortBodyBytes = 256 << 10;
  return request.length ? *request.length > kMaxShortBodyBytes : request.method == "POST";
}

absl::Status ReadRawData(BodyReader& body, v1::UploadPart& part) {
  size_t remaining_bytes = kMaxTextBytes;
  for (v1::Chunk& chunk : *part.mutable_chunks()) {
    if (chunk.size() < 0 || !chunk.data().empty() || chunk.compressed()) {
      return MakeInvalidArgumentError(
          "a chunk has size {}, {} bytes of data and compressed = {}; with raw=true, expected size "
          ">= 0, no data and false",
          chunk.size(), chunk.data().size(), chunk.compressed());
    }
    if (std::cmp_greater(chunk.size(), remaining_bytes))
      return MakeTooLongError("a line's raw data");
    remaining_bytes -= chunk.size();
    ONSET_ASSIGN_OR_RETURN(*chunk.mutable_data(), body.ReadBytes(chunk.size()));
  }
  return absl::OkStatus();
}

// Upload is the one method that takes a stream.
absl::Status SendUpload(const Request& request, Call& call) {
  ONSET_ASSIGN_OR_RETURN(Query query, ParseQuery(request));
  for (BodyReader body(request); !body.has_ended();) {
    ONSET_ASSIGN_OR_RETURN(const std::string line, body.ReadLine());
    if (absl::StripAsciiWhitespace(line).empty()) continue;
    v1::UploadPart part;
    ONSET_RETURN_IF_ERROR(MergeJson(line, part));
    if (query["raw"] == "true") ONSET_RETURN_IF_ERROR(ReadRawData(body, part));
    if (!call.Write(part)) return absl::OkStatus();
  }
  call.EndWrites();
  return absl::OkStatus();
}

// Once a line has gone out it is too late for an HTTP status, so a failure is the last line.
absl::Status ReceiveLines(Call& call, const MethodDescriptor& method, const Emit& emit) {
  const std::unique_ptr<Message> message = MakeMessage(method.output_type());
  bool has_output = false;
  for (; call.Read(*message); has_output = true)
    ONSET_RETURN_IF_ERROR(emit(FormatJson(*message) + "\n"));
  const absl::Status status = call.Finish();
  return has_output && !status.ok() ? emit(FormatErrorJson(status)) : status;
}

// The id of the large result that GetResult would give `caller`, or 0. A worker's rights depend on
// its lease, which only the service checks.
int64_t FindLargeResult(CoordinatorContext& coordinator, const v1::Token& caller,
                        const std::string& ref) {
  if (HasRole(caller, storage::Role::kWorker)) return 0;
  const auto find = [&](storage::Database& db) -> absl::StatusOr<int64_t> {
    ONSET_ASSIGN_OR_RETURN(
        const int64_t id,
        storage::FindResult(db, ref, storage::NameScope::ForReading(caller.user())));
    return storage::GetResultBodySize(db, id) > kMaxSmallResultBytes ? id : 0;
  };
  return coordinator.store.Read(find).value_or(0);
}

absl::StatusOr<Response> ReceiveResult(CoordinatorContext& coordinator, const std::string& user,
                                       const Request& request, Call& call) {
  // All of the response's fields are unknown to it, so it parses none.
  google::protobuf::Empty response;
  call.Read(response);
  ONSET_RETURN_IF_ERROR(call.Finish());
  const bool is_large = std::cmp_greater(response.ByteSizeLong(), kMaxSmallResultBytes);
  const std::optional<v1::Result> result =
      storage::ParseCompactResult(response.SerializeAsString());
  if (!result) return absl::DataLossError("the service's response is not a valid Result");
  if (is_large) return StreamResultJson(coordinator, user, result->id(), request);
  v1::Result parsed;
  parsed.ParseFromString(result->SerializeAsString());
  return Response{.content_type = kJsonType, .body = FormatJson(parsed) + "\n"};
}

}  // namespace

absl::StatusOr<Response> CallMethod(CoordinatorContext& coordinator, const v1::Token& caller,
                                    const std::shared_ptr<grpc::Channel>& channel,
                                    const std::string& name, const Request& request) {
  const MethodDescriptor* method = FindMethod(name);
  if (method == nullptr)
    return MakeError(absl::StatusCode::kNotFound, "there is no method '{}'", name);
  const bool is_read_only =
      method->options().idempotency_level() == google::protobuf::MethodOptions::NO_SIDE_EFFECTS;
  if (request.method != "POST" && (request.method != "GET" || !is_read_only)) {
    return MakeWrongMethodResponse(request, is_read_only ? "GET, POST" : "POST");
  }
  if (!std::ranges::all_of(request.idempotency_key, absl::ascii_isprint)) {
    return MakeInvalidArgumentError("the header Idempotency-Key is {}; expected printable ASCII",
                                    QuoteToml(StripInvalidUtf8(request.idempotency_key)));
  }
  const auto call = std::make_shared<Call>(channel, *method, request);
  const std::string& user = caller.user();
  int64_t large_result = 0;
  const auto send_one = [&] {
    const std::unique_ptr<Message> message = MakeMessage(method->input_type());
    ONSET_RETURN_IF_ERROR(ReadMessage(request, *message));
    if (name == "GetResult")
      large_result = FindLargeResult(coordinator, caller, static_cast<v1::Ref&>(*message).ref());
    if (large_result == 0 && call->Write(*message)) call->EndWrites();
    return absl::OkStatus();
  };
  if (method->client_streaming()) {
    ONSET_RETURN_IF_ERROR(SendUpload(request, *call));
  } else if (MayHaveLongBody(request)) {
    ONSET_RETURN_IF_ERROR(
        coordinator.long_body_limiter.RunInSlot(user, request.is_cancelled, send_one));
  } else {
    ONSET_RETURN_IF_ERROR(send_one());
  }
  if (large_result != 0) return StreamResultJson(coordinator, user, large_result, request);
  if (method->server_streaming()) {
    return Response{
        .content_type = "application/x-ndjson",
        .stream = [call, method](const Emit& emit) { return ReceiveLines(*call, *method, emit); }};
  }
  if (method->output_type() == v1::Result::descriptor())
    return ReceiveResult(coordinator, user, request, *call);
  const std::unique_ptr<Message> response = MakeMessage(method->output_type());
  call->Read(*response);
  ONSET_RETURN_IF_ERROR(call->Finish());
  return Response{.content_type = kJsonType, .body = FormatJson(*response) + "\n"};
}

}  // namespace onset::http
