#pragma once

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "server/options.h"
#include "storage/store_directory.h"

namespace onset {

// In PEM. Both are empty for a listener that needs no TLS.
struct TlsIdentity {
  std::string certificate;
  std::string private_key;
};

// The identity for a listener on `address`. TLS is optional only on loopback.
absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::string& address,
                                            const CoordinatorOptions& options);

// Writes a new key and a self-signed certificate for `hosts` (names or IP addresses) to
// `directory`. An existing certificate is an error, unless `replace`.
absl::Status MakeCertificate(const storage::StoreDirectory& directory,
                             std::span<const std::string> hosts, bool replace);

}  // namespace onset
