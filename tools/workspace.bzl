"""The one macro that a WORKSPACE calls to build Mooring."""

_SYSTEM_BUILD = """
package(default_visibility = ["//visibility:public"])

exports_files(["protoc", "grpc_cpp_plugin"])

cc_library(name = "abseil", linkopts = {abseil})
cc_library(name = "boost", linkopts = ["-l:libboost_json.a", "-l:libboost_container.a"])
cc_library(
    name = "boringssl",
    hdrs = glob(["boringssl/openssl/*.h"]),
    includes = ["boringssl"],
    linkopts = ["{libdir}/android/libssl.so", "{libdir}/android/libcrypto.so", "-Wl,-rpath,{libdir}/android"],
)
cc_library(name = "googletest", testonly = True, linkopts = ["-l:libgmock.a", "-l:libgtest.a"])
cc_library(
    name = "grpc",
    linkopts = ["-l:lib%s.a" % name for name in [
        "grpc++_unsecure", "grpc_unsecure", "gpr", "upb", "address_sorting", "cares",
    ]],
    deps = [":abseil", ":protobuf", ":re2", ":zlib"],
)
cc_library(name = "nghttp2", linkopts = ["-l:libnghttp2.a"])
cc_library(name = "protobuf", linkopts = ["-l:libprotobuf.a"])
cc_library(name = "re2", linkopts = ["-l:libre2.a"])
cc_library(name = "yaml_cpp", linkopts = ["-l:libyaml-cpp.a"])
cc_library(name = "zlib", linkopts = ["-l:libz.a"])

# These two are headers alone. The libraries are loaded at run time, if a node asks for them.
cc_library(name = "pkcs11", hdrs = ["pkcs11/p11-kit/pkcs11.h"], includes = ["pkcs11"])
cc_library(name = "tss2", hdrs = glob(["tss2/tss2/*.h"]), includes = ["tss2"])

# gRPC and all that it shares with us, for TSan, which can pass over only shared libraries.
cc_library(name = "shared", linkopts = ["-lgrpc++_unsecure", "-lgrpc_unsecure", "-lgpr", "-lprotobuf", "-lre2"] + [
    option.removesuffix(".a") + ".so"
    for option in {abseil}
])
"""

def _system_libraries_impl(ctx):
    libdir = "/usr/lib/%s-linux-gnu" % ctx.execute(["uname", "-m"]).stdout.strip()
    ctx.symlink("/usr/include/android/openssl", "boringssl/openssl")
    ctx.symlink("/usr/include/p11-kit-1/p11-kit", "pkcs11/p11-kit")
    ctx.symlink("/usr/include/tss2", "tss2/tss2")
    ctx.symlink("/usr/bin/protoc", "protoc")
    ctx.symlink("/usr/bin/grpc_cpp_plugin", "grpc_cpp_plugin")
    names = [path.basename for path in ctx.path(libdir).readdir()]
    abseil = ["-l:" + name for name in sorted(names) if name.startswith("libabsl_") and name.endswith(".a")]
    if not abseil:
        fail("Abseil is not installed in %s: run Mooring's tools/setup" % libdir)
    ctx.file("BUILD.bazel", _SYSTEM_BUILD.format(abseil = abseil, libdir = libdir))

_system_libraries = repository_rule(implementation = _system_libraries_impl, configure = True)

def _files_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

_files = repository_rule(implementation = _files_impl, attrs = {"files": attr.string_dict()})

def _forwarders(rules):
    return "".join(["def %s(**kwargs):\n    native.%s(**kwargs)\n" % (rule, rule) for rule in rules])

# Bazel 7 downloads these for its built-in tools unless the workspace defines them.
_BUILT_IN_REPOSITORIES = {
    "bazel_skylib": {
        "BUILD": "",
        "bzl_library.bzl": "def bzl_library(name, **kwargs):\n    native.filegroup(name = name)\n",
    },
    "rules_cc": {
        "cc/BUILD": "",
        "cc/defs.bzl": _forwarders([
            "cc_binary",
            "cc_import",
            "cc_library",
            "cc_proto_library",
            "cc_test",
            "cc_toolchain",
            "cc_toolchain_suite",
        ]),
    },
    "rules_python": {
        "python/BUILD": "",
        "python/defs.bzl": _forwarders(["py_binary", "py_library", "py_runtime", "py_test"]),
    },
}

# buildifier: disable=unnamed-macro
def mooring_workspace():
    """Declares the repositories that Mooring needs, keeping any that already exist."""
    for name, files in _BUILT_IN_REPOSITORIES.items():
        if not native.existing_rule(name):
            _files(name = name, files = files)
    if not native.existing_rule("mooring_system"):
        _system_libraries(name = "mooring_system")
