load("@mooring_cc//:defs.bzl", "cc")
load(":BUILD.generated.bzl", "crypto_headers", "crypto_internal_headers", "crypto_sources", "crypto_sources_linux_aarch64", "crypto_sources_linux_x86_64", "fips_fragments", "ssl_headers", "ssl_internal_headers", "ssl_sources")

# BoringSSL, compiled under its own names and then renamed.
load("MOORING:private_boringssl.bzl", "private_boringssl")

package(
    default_visibility = ["//visibility:public"],
    features = ["-layering_check"],
)

cc.library(
    name = "boringssl",
    hdrs = crypto_headers + ssl_headers + ["prefixes/boringssl_prefix_symbols.h"],
    defines = ["BORINGSSL_PREFIX=mooring"],
    includes = [
        "prefixes",
        "src/include",
    ],
    deps = [":private_boringssl"],
)

private_boringssl(
    name = "private_boringssl",
    header = "prefixes/boringssl_prefix_symbols.h",
    library = ":ssl",
    notices = [
        "debian/copyright",
        "src/LICENSE",
    ],
    origin = [
        "debian/changelog",
        "BORINGSSL_REVISION",
    ],
)

# With BORINGSSL_PREFIX the C++ names move to a namespace of their own. The C names, which these
# headers would change, are not known until the library has been compiled.
genrule(
    name = "no_prefixes",
    outs = [
        "no_prefixes/boringssl_prefix_symbols.h",
        "no_prefixes/boringssl_prefix_symbols_asm.h",
    ],
    cmd = "touch $(OUTS)",
)

_COPTS = [
    "-w",
    "-fno-lto",
    "-fno-strict-aliasing",
    "-fno-sanitize=all",
    "-ffunction-sections",
    "-fdata-sections",
    "-Wa,--noexecstack",
]

_DEFINES = [
    "BORINGSSL_IMPLEMENTATION",
    "BORINGSSL_PREFIX=mooring",
    "_XOPEN_SOURCE=700",
]

# Each assembly file is empty on the other architecture. Unoptimised, the tests would be slow.
cc.library(
    name = "crypto",
    srcs = crypto_sources + depset(crypto_sources_linux_aarch64 + crypto_sources_linux_x86_64).to_list(),
    hdrs = crypto_headers + [":no_prefixes"],
    copts = _COPTS + ["-O2"],
    includes = [
        "no_prefixes",
        "src/include",
    ],
    linkstatic = True,
    local_defines = _DEFINES,
    textual_hdrs = crypto_internal_headers + fips_fragments,
)

cc.library(
    name = "ssl",
    srcs = ssl_sources + ssl_internal_headers,
    hdrs = ssl_headers,
    copts = _COPTS + [
        "-fno-exceptions",
        "-fno-rtti",
    ],
    linkstatic = True,
    local_defines = _DEFINES,
    deps = [":crypto"],
)
