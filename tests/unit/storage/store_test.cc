#include "storage/store.h"

#include <gmock/gmock.h>
#include <sqlite3.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <mutex>
#include <set>

#include "base/random.h"
#include "base/status.h"
#include "proto/wire/arrays.h"
#include "storage/accounts.h"
#include "storage/arrays.h"
#include "storage/catalog.h"
#include "storage/database.h"
#include "storage/maintenance.h"
#include "storage/results.h"
#include "storage/store_directory.h"
#include "storage/tasks.h"
#include "tests/unit/support.h"

namespace onset::storage {
namespace {

namespace fs = std::filesystem;

// Records each file's contents at its last sync, which is all that survives a power failure.
class SyncedDisk {
 public:
  SyncedDisk() {
    disk = this;
    vfs_.zName = "synced";
    vfs_.xOpen = OpenVfsFile;
    sqlite3_vfs_register(&vfs_, /*makeDflt=*/1);
  }
  ~SyncedDisk() { sqlite3_vfs_unregister(&vfs_); }

  void CopySyncedFiles(const fs::path& from, const fs::path& to) {
    const std::lock_guard lock(mutex_);
    for (const char* suffix : {"", "-wal"}) {
      std::ofstream(to.string() + suffix, std::ios::binary) << synced_[from.string() + suffix];
    }
  }

 private:
  static int OpenVfsFile(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                         int* out) {
    const int code = disk->real_->xOpen(disk->real_, name, file, flags, out);
    if (code != SQLITE_OK || name == nullptr) return code;
    const std::lock_guard lock(disk->mutex_);
    OpenFile& opened = disk->files_[file] = {name, *file->pMethods};
    opened.methods.xSync = SyncFile;
    file->pMethods = &opened.methods;
    return code;
  }

  static int SyncFile(sqlite3_file* file, int /*flags*/) {
    sqlite3_int64 size = 0;
    file->pMethods->xFileSize(file, &size);
    std::string bytes(size, '\0');
    file->pMethods->xRead(file, bytes.data(), static_cast<int>(size), 0);
    const std::lock_guard lock(disk->mutex_);
    disk->synced_[disk->files_[file].name] = std::move(bytes);
    return SQLITE_OK;
  }

  struct OpenFile {
    std::string name;
    sqlite3_io_methods methods;
  };

  static inline SyncedDisk* disk = nullptr;
  sqlite3_vfs* const real_ = sqlite3_vfs_find(nullptr);
  sqlite3_vfs vfs_ = *real_;
  std::mutex mutex_;
  std::map<sqlite3_file*, OpenFile> files_;
  std::map<std::string, std::string> synced_;
};

class StoreTest : public testing::Test {
 protected:
  StoreTest() { fs::create_directories(directory_); }
  ~StoreTest() override { fs::remove_all(directory_); }

  std::unique_ptr<Store> OpenStore(const std::string& name) {
    std::unique_ptr<Store> store = GetOrThrow(Store::Open(directory_ / name));
    EXPECT_TRUE(store
                    ->Write([](Database& db) {
                      db.Execute("INSERT OR IGNORE INTO users (name) VALUES ('ada')");
                      return absl::OkStatus();
                    })
                    .ok());
    return store;
  }

  // A study of one job, whose planning task is in `transition`.
  static int64_t SubmitOneJob(Store& store, const std::string& name, Transition& transition) {
    int64_t id = 0;
    const NewStudy study = {.name = name, .owner = "ada", .jobs = {{.name = "a", .key = name}}};
    EXPECT_TRUE(store
                    .Write([&](Database& db) {
                      ONSET_ASSIGN_OR_RETURN(id, SubmitStudy(db, study, transition));
                      return absl::OkStatus();
                    })
                    .ok());
    return id;
  }

  static void FinishTask(Store& store, Claim claim, const std::string& summary) {
    v1::Report report;
    report.mutable_outcome()->mutable_plan()->mutable_result()->set_summary(summary);
    Transition transition;
    EXPECT_TRUE(
        store.Write([&](Database& db) { return ApplyReport(db, claim, report, {}, transition); })
            .ok());
  }

  static v1::StudyStatus GetStudyStatus(Store& store, int64_t id) {
    return GetOrThrow(
        store.Read([&](Database& db) { return LoadStudy(db, id, [](int64_t) { return 0.0; }); }));
  }

  const fs::path directory_ = fs::canonical(testing::TempDir()) / fmt::format("store-{}", getpid());
};

TEST_F(StoreTest, WhatWasAcknowledgedSurvivesTheLossOfUnsyncedWrites) {
  SyncedDisk disk;
  const std::unique_ptr<Store> store = OpenStore("live.db");
  Random random(1);
  std::map<int64_t, bool> finished;
  for (int round = 0; round < 40; ++round) {
    Transition transition;
    const int64_t id = SubmitOneJob(*store, fmt::format("study{}", round), transition);
    finished[id] = random.DrawUniform() < 0.5;
    if (finished[id]) FinishTask(*store, transition.ready.at(0).claims.at(0), "found");
    if (random.DrawUniform() < 0.7) continue;

    const std::string copy = fmt::format("cut{}.db", round);
    disk.CopySyncedFiles(directory_ / "live.db", directory_ / copy);
    const std::unique_ptr<Store> restarted = OpenStore(copy);
    EXPECT_THAT(GetOrThrow(CheckIntegrity(*restarted, [] { return false; })).faults,
                testing::IsEmpty());
    for (const auto& [study, done] : finished) {
      EXPECT_EQ(GetStudyStatus(*restarted, study).state(), done ? "done" : "queued");
    }
  }
}

TEST_F(StoreTest, AReportUnderAnOldFenceIsDropped) {
  const std::unique_ptr<Store> store = OpenStore("live.db");
  Transition first;
  const int64_t id = SubmitOneJob(*store, "study", first);
  const Claim old = first.ready.at(0).claims.at(0);
  Transition second;
  ASSERT_TRUE(store
                  ->Write([&](Database& db) {
                    ReleaseTask(db, old, "silent", 5, second);
                    return absl::OkStatus();
                  })
                  .ok());

  FinishTask(*store, old, "late");
  EXPECT_EQ(GetStudyStatus(*store, id).state(), "queued");
  FinishTask(*store, second.ready.at(0).claims.at(0), "on time");
  FinishTask(*store, second.ready.at(0).claims.at(0), "again");
  EXPECT_EQ(GetStudyStatus(*store, id).jobs(0).summary(), "on time");
}

TEST_F(StoreTest, AFailedWriteTakesNoOtherOfItsGroupWithIt) {
  const std::unique_ptr<Store> store = OpenStore("live.db");
  Random random(2);
  std::set<std::string> expected = {"ada"};
  std::vector<int> order;
  for (int i = 0; i < 300; ++i) {
    const bool fails = random.DrawUniform() < 0.2;
    if (!fails) expected.insert(std::to_string(i));
    store->PostWrite(
        [i, fails](Database& db) {
          db.Execute("INSERT INTO users (name) VALUES (?)", std::to_string(i));
          return fails ? MakeFailedPreconditionError("refused") : absl::OkStatus();
        },
        [&order, i, fails](const absl::Status& status) {
          EXPECT_EQ(status.ok(), !fails);
          order.push_back(i);
        });
  }
  std::vector<std::string> names;
  ASSERT_TRUE(store
                  ->Write([&](Database& db) {
                    names = db.QueryColumn<std::string>("SELECT name FROM users");
                    return absl::OkStatus();
                  })
                  .ok());
  EXPECT_THAT(names, testing::UnorderedElementsAreArray(expected));
  EXPECT_EQ(order.size(), 300);
  EXPECT_TRUE(std::ranges::is_sorted(order));
}

// One open result of a store, as both ends of the array functions.
class StoredArrays : public ResultSource, public ChunkSink {
 public:
  explicit StoredArrays(Store& store) : store_(store) {}

  absl::Status Write(v1::Chunk chunk) override {
    return store_.Write(
        [&](Database& db) { return PutChunk(db, OpenResult(db, 1, "ada"), 0, chunk); });
  }
  absl::StatusOr<v1::Result> GetResult(int64_t /*id*/) override { return v1::Result(); }
  absl::Status ReadChunks(const v1::ArrayQuery& query,
                          const std::function<absl::Status(v1::Chunk&)>& visit) override {
    return storage::ReadChunks(store_, query, [&](v1::ChunkBatch& batch) {
      for (v1::Chunk& chunk : *batch.mutable_chunks()) ONSET_RETURN_IF_ERROR(visit(chunk));
      return absl::OkStatus();
    });
  }

 private:
  Store& store_;
};

TEST_F(StoreTest, AnyRowsOfAnArrayReadBackAsWritten) {
  const std::unique_ptr<Store> store = OpenStore("live.db");
  StoredArrays stored(*store);
  Random random(3);
  // Rows far smaller than a chunk, dividing it exactly, and larger than one.
  const std::vector<Shape> shapes = {{90'000, 7}, {9, 1 << 17}, {4, 301, 1001}};
  for (int64_t index = 0; index < std::ssize(shapes); ++index) {
    Array<float> array(shapes[index]);
    std::iota(array.values.begin(), array.values.end(), 0.0F);
    ASSERT_TRUE(WriteArray(stored, "a", index, array).ok());
    for (int trial = 0; trial < 10; ++trial) {
      const int64_t first = random.DrawIndex(array.row_count());
      const int64_t rows = 1 + random.DrawIndex(array.row_count() - first);
      const auto read = GetOrThrow(ReadArray<double>(stored, {1, "a", index, 1, first, rows}));
      ASSERT_EQ(read.row_count(), rows);
      EXPECT_TRUE(std::equal(read.values.begin(), read.values.end(), array.GetRow(first).begin()));
    }
  }
}

TEST(StoreDirectory, NetworkFileSystemsAreRefusedWithTheReason) {
  constexpr int64_t kNfs = 0x6969;
  constexpr int64_t kExt4 = 0xef53;
  EXPECT_THAT(CheckFileSystem(kNfs).ToString(), testing::HasSubstr("NFS, where SQLite"));
  EXPECT_TRUE(CheckFileSystem(kExt4).ok());
}

TEST(StoreDirectory, ClusterAndUserSpaceFileSystemsAreRefusedWithAdvice) {
  constexpr int64_t kFuse = 0x65735546;
  const std::map<std::string, int64_t> types = {{"FUSE", kFuse},
                                                {"9p", 0x01021997},
                                                {"PanFS", 0xaad7aaea},
                                                {"GFS2", 0x01161970},
                                                {"AFS", 0x6b414653}};
  for (const auto& [name, type] : types) {
    EXPECT_THAT(CheckFileSystem(type).ToString(),
                testing::AllOf(testing::HasSubstr(name), testing::HasSubstr("ONSET_STORE=")));
  }
  EXPECT_FALSE(CheckFileSystem(kFuse, "fuse.sshfs").ok());
  EXPECT_TRUE(CheckFileSystem(kFuse, "fuse.fuse-overlayfs").ok());
}

}  // namespace
}  // namespace onset::storage
