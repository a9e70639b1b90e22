"""The repositories behind the default values of the labels in this package."""

def _files_impl(ctx):
    for path, content in ctx.attr.files.items():
        ctx.file(path, content)

files_repository = repository_rule(implementation = _files_impl, attrs = {"files": attr.string_dict()})

# Bazel 7 has the C++ rules built in, and Bazel 9 has them only in rules_cc.
_BUILT_IN_CC = """
cc = struct(binary = native.cc_binary, library = native.cc_library, test = native.cc_test, common = cc_common, info = CcInfo)
"""

_RULES_CC = """
load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")
load("@rules_cc//cc/common:cc_common.bzl", "cc_common")
load("@rules_cc//cc/common:cc_info.bzl", "CcInfo")

cc = struct(binary = cc_binary, library = cc_library, test = cc_test, common = cc_common, info = CcInfo)
"""

def _system_libraries_impl(ctx):
    for source, link in {
        "/usr/bin/grpc_cpp_plugin": "grpc_cpp_plugin",
        "/usr/bin/protoc": "protoc",
        "/usr/include/p11-kit-1/p11-kit": "pkcs11/p11-kit",
        "/usr/include/tss2": "tss2/tss2",
    }.items():
        ctx.symlink(source, link)
    directory = ctx.path("/usr/lib/%s-linux-gnu" % ctx.execute(["uname", "-m"]).stdout.strip())
    names = sorted([path.basename for path in directory.readdir()]) if directory.exists else []
    abseil = ["-l:" + name for name in names if name.startswith("libabsl_") and name.endswith(".a")]

    # Without any, the linker names the library that tools/setup would have installed.
    ctx.template("BUILD.bazel", Label(":system.BUILD"), {'["ABSEIL"]': str(abseil or ["-labsl_base"])})

_system_libraries = repository_rule(implementation = _system_libraries_impl, configure = True)

def run(ctx, *command):
    """Runs a command for a repository rule, and returns its output.

    Args:
      ctx: the rule's context.
      *command: the program and its arguments.

    Returns:
      What it printed, without the last line's end.
    """
    result = ctx.execute(command, timeout = 3600)
    if result.return_code != 0:
        fail("%s failed:\n%s" % (" ".join([str(word) for word in command]), result.stderr))
    return result.stdout.strip()

def _debian_source_impl(ctx):
    ctx.template("BUILD.bazel", ctx.attr.build_file, {"MOORING:private_boringssl.bzl": str(Label(":private_boringssl.bzl"))})
    source = run(ctx, ctx.path(Label("//tools:debian")), "source", ctx.attr.suite, ctx.attr.package)
    for path in ctx.attr.paths + ["debian"]:
        run(ctx, "cp", "--recursive", "--symbolic-link", source + "/" + path, ".")
    run(ctx, "find", ".", "-mindepth", "2", "-name", "BUILD*", "-delete")

_debian_source = repository_rule(
    implementation = _debian_source_impl,
    doc = "A Debian source package, verified by apt, with a BUILD file of ours.",
    attrs = {
        "build_file": attr.label(),
        "package": attr.string(),
        "paths": attr.string_list(doc = "The top-level files and directories to take."),
        "suite": attr.string(default = "this-release"),
    },
    environ = ["MOORING_CACHE"],
)

_SOURCES = {
    "boringssl": {
        "package": "android-platform-external-boringssl",
        "paths": ["BORINGSSL_REVISION", "BUILD.generated.bzl", "err_data.c", "linux-aarch64", "linux-x86_64", "src"],
        "suite": "trixie",
    },
    # Debian 12's release of it gives every connection a table of 4 KiB for its streams.
    "nghttp2": {"package": "nghttp2", "paths": ["lib"], "suite": "trixie"},
    # Only //:sdk needs the rest, because Debian's static builds cannot go into a shared library.
    "protobuf": {"package": "protobuf", "paths": ["src"]},
    "re2": {"package": "re2", "paths": ["re2", "util"]},
    "yaml_cpp": {"package": "yaml-cpp", "paths": ["src"]},
}

# buildifier: disable=unnamed-macro
def declare_repositories(rules_cc, exists = lambda name: False):
    """Declares them. Each is fetched only if the build needs it.

    Args:
      rules_cc: whether to take the C++ rules from that module.
      exists: says whether a repository has been declared already.
    """
    if not exists("mooring_cc"):
        files_repository(name = "mooring_cc", files = {"BUILD": "", "defs.bzl": _RULES_CC if rules_cc else _BUILT_IN_CC})
    if not exists("mooring_system"):
        _system_libraries(name = "mooring_system")
    for name, attributes in _SOURCES.items():
        if not exists("mooring_" + name):
            _debian_source(name = "mooring_" + name, build_file = Label(":%s.BUILD" % name), **attributes)
