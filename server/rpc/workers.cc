#include <thread>

#include "base/version.h"
#include "onset/v1/workers_service.grpc.pb.h"
#include "server/rpc/service.h"

namespace onset {
namespace {

class WorkersService : public v1::Workers::Service {
 public:
  explicit WorkersService(CoordinatorContext& coordinator) : coordinator_(coordinator) {}

  grpc::Status Work(grpc::ServerContext* context,
                    grpc::ServerReaderWriter<v1::Instruction, v1::Report>* stream) override {
    return ServeCall(coordinator_, context, Permission::kWork, [&](const v1::Token& caller) {
      v1::Report report;
      if (!stream->Read(&report) || !report.has_registration()) {
        return MakeInvalidArgumentError("a worker's first report must have `registration`");
      }
      if (report.registration().numerics_version() != kNumericsVersion) {
        return MakeFailedPreconditionError(
            "this worker has numerics version {} and the coordinator {}, so their results would "
            "differ; install the same release on both",
            report.registration().numerics_version(), kNumericsVersion);
      }
      const std::shared_ptr<Scheduler::Worker> worker =
          coordinator_.scheduler.RegisterWorker(report.registration(), caller.id());
      const std::jthread sender([&] {
        while (const auto instruction = coordinator_.scheduler.WaitForInstruction(*worker)) {
          if (!stream->Write(*instruction)) break;
          // A drained worker disconnects itself after this instruction.
          if (instruction->dismiss()) return;
        }
        context->TryCancel();
      });
      while (stream->Read(&report))
        coordinator_.scheduler.HandleWorkerReport(*worker, std::exchange(report, {}));
      coordinator_.scheduler.UnregisterWorker(*worker);
      return absl::OkStatus();
    });
  }

 private:
  CoordinatorContext& coordinator_;
};

}  // namespace

std::unique_ptr<grpc::Service> MakeWorkersService(CoordinatorContext& coordinator) {
  return std::make_unique<WorkersService>(coordinator);
}

}  // namespace onset
