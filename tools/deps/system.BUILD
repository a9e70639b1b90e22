# The libraries that tools/setup installs from Debian.
load("@mooring_cc//:defs.bzl", "cc")

package(default_visibility = ["//visibility:public"])

_ABSEIL = ["ABSEIL"]

exports_files([
    "protoc",
    "grpc_cpp_plugin",
])

cc.library(
    name = "abseil",
    linkopts = ["-Wl,--start-group"] + _ABSEIL + ["-Wl,--end-group"],
)

cc.library(
    name = "boost",
    linkopts = [
        "-l:libboost_json.a",
        "-l:libboost_container.a",
    ],
)

cc.library(
    name = "googletest",
    testonly = True,
    linkopts = [
        "-l:libgmock.a",
        "-l:libgtest.a",
    ],
)

cc.library(
    name = "grpc",
    linkopts = ["-l:lib%s.a" % name for name in [
        "grpc++_unsecure",
        "grpc_unsecure",
        "gpr",
        "upb",
        "address_sorting",
        "cares",
    ]],
    deps = [
        ":abseil",
        ":protobuf",
        ":re2",
        ":zlib",
    ],
)

cc.library(
    name = "protobuf",
    linkopts = ["-l:libprotobuf.a"],
)

cc.library(
    name = "re2",
    linkopts = ["-l:libre2.a"],
    deps = [":abseil"],
)

cc.library(
    name = "yaml_cpp",
    linkopts = ["-l:libyaml-cpp.a"],
)

# It is shared unless the whole program is static, as Debian's policy asks.
cc.library(
    name = "zlib",
    linkopts = ["-lz"],
)

# These two are headers alone. The libraries are loaded at run time, if a node asks for them.
cc.library(
    name = "pkcs11",
    hdrs = glob(
        ["pkcs11/p11-kit/pkcs11*.h"],
        allow_empty = True,
    ),
    includes = ["pkcs11"],
)

cc.library(
    name = "tss2",
    hdrs = glob(
        ["tss2/tss2/*.h"],
        allow_empty = True,
    ),
    includes = ["tss2"],
)

# gRPC and all that it shares with us, for TSan, which can pass over only shared libraries.
cc.library(
    name = "shared",
    linkopts = [
        "-lgrpc++_unsecure",
        "-lgrpc_unsecure",
        "-lgpr",
        "-lprotobuf",
        "-lre2",
    ] + [option.removesuffix(".a") + ".so" for option in _ABSEIL],
)
