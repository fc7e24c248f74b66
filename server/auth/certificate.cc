#include "server/auth/certificate.h"

#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "base/atomic_file.h"
#include "base/status.h"
#include "proto/wire/connection.h"

namespace onset {
namespace {

constexpr int64_t kValidSeconds = int64_t{5} * 365 * 24 * 3600;

template <typename T>
using OpenSslPointer = std::unique_ptr<T, void (*)(T*)>;

absl::StatusOr<std::string> FormatAlternativeName(const std::string& host) {
  if (OpenSslPointer<ASN1_OCTET_STRING>(a2i_IPADDRESS(host.c_str()), ASN1_OCTET_STRING_free)) {
    return "IP:" + host;
  }
  const auto is_allowed = [](char c) { return absl::ascii_isalnum(c) || c == '-' || c == '.'; };
  if (host.empty() || !std::ranges::all_of(host, is_allowed)) {
    return MakeInvalidArgumentError("'{}' is not a host name or an IP address (leave out the port)",
                                    host);
  }
  return "DNS:" + host;
}

bool AddExtension(X509& certificate, int id, const std::string& value) {
  const OpenSslPointer<X509_EXTENSION> extension(
      X509V3_EXT_conf_nid(nullptr, nullptr, id, value.c_str()), X509_EXTENSION_free);
  return extension && X509_add_ext(&certificate, extension.get(), -1) == 1;
}

template <typename Write>
std::string EncodePem(Write write) {
  const OpenSslPointer<BIO> memory(BIO_new(BIO_s_mem()), BIO_free_all);
  write(memory.get());
  char* data = nullptr;
  const size_t size = BIO_get_mem_data(memory.get(), &data);
  return {data, size};
}

}  // namespace

absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::string& address,
                                            const CoordinatorOptions& options) {
  if (!options.tls && options.certificate.empty() && IsLoopback(address)) return TlsIdentity();
  const storage::StoreDirectory directory = {options.store};
  const auto certificate =
      ReadTextFile(options.certificate.empty() ? directory.certificate() : options.certificate);
  const auto key =
      ReadTextFile(options.private_key.empty() ? directory.private_key() : options.private_key);
  if (!certificate.ok() || !key.ok()) {
    return MakeInvalidArgumentError(
        "listening on {} needs TLS, but {}. `onset certificate HOST` makes one", address,
        std::string((certificate.ok() ? key : certificate).status().message()));
  }
  if (certificate->empty())
    return MakeInvalidArgumentError("the certificate file for {} is empty; expected PEM", address);
  return TlsIdentity{*certificate, *key};
}

absl::Status MakeCertificate(const storage::StoreDirectory& directory,
                             std::span<const std::string> hosts, bool replace) {
  ONSET_RETURN_IF_ERROR(directory.Create());
  if (!replace && exists(directory.certificate())) {
    return MakeInvalidArgumentError(
        "{} exists, and users may have logged in with it; --replace makes a new one",
        directory.certificate().string());
  }
  std::vector<std::string> names;
  for (const std::string& host : hosts) {
    ONSET_ASSIGN_OR_RETURN(names.emplace_back(), FormatAlternativeName(host));
  }
  const OpenSslPointer<EVP_PKEY> key(EVP_EC_gen("P-256"), EVP_PKEY_free);
  const OpenSslPointer<X509> certificate(X509_new(), X509_free);
  X509* const x509 = certificate.get();
  X509_NAME* const subject = X509_get_subject_name(x509);
  uint64_t serial = 0;
  const bool is_signed =
      key && RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
      ASN1_INTEGER_set_uint64(X509_get_serialNumber(x509), serial) == 1 &&
      X509_set_version(x509, X509_VERSION_3) == 1 &&
      X509_gmtime_adj(X509_getm_notBefore(x509), -3600) != nullptr &&
      X509_gmtime_adj(X509_getm_notAfter(x509), kValidSeconds) != nullptr &&
      X509_NAME_add_entry_by_txt(subject, "CN", MBSTRING_ASC,
                                 reinterpret_cast<const unsigned char*>("Onset"), -1, -1, 0) == 1 &&
      X509_set_issuer_name(x509, subject) == 1 && X509_set_pubkey(x509, key.get()) == 1 &&
      AddExtension(*x509, NID_subject_alt_name, absl::StrJoin(names, ",")) &&
      AddExtension(*x509, NID_basic_constraints, "critical,CA:FALSE") &&
      AddExtension(*x509, NID_ext_key_usage, "serverAuth") &&
      X509_sign(x509, key.get(), EVP_sha256()) > 0;
  if (!is_signed) return absl::InternalError("OpenSSL could not make the certificate");
  ONSET_RETURN_IF_ERROR(WritePrivateFile(directory.private_key(), EncodePem([&](BIO* out) {
                                           PEM_write_bio_PrivateKey(out, key.get(), nullptr,
                                                                    nullptr, 0, nullptr, nullptr);
                                         })));
  return WritePrivateFile(directory.certificate(),
                          EncodePem([&](BIO* out) { PEM_write_bio_X509(out, x509); }));
}

}  // namespace onset
