"""The toolchain behind --config=arm64: clang, with Debian's arm64 libraries as its system root."""

load("//tools/deps:repositories.bzl", "run")

_BUILD = """
load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")

package(default_visibility = ["//visibility:public"])

_TARGET = ["@platforms//cpu:aarch64", "@platforms//os:linux"]

platform(name = "platform", constraint_values = _TARGET)

toolchain(
    name = "toolchain",
    target_compatible_with = _TARGET,
    toolchain = ":clang",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)

filegroup(name = "empty")

cc_toolchain(
    name = "clang",
    all_files = ":empty",
    compiler_files = ":empty",
    dwp_files = ":empty",
    linker_files = ":empty",
    objcopy_files = ":empty",
    strip_files = ":empty",
    toolchain_config = ":config",
)

cc_toolchain_config(
    name = "config",
    abi_libc_version = "glibc",
    abi_version = "aarch64",
    builtin_sysroot = "{root}",
    compile_flags = ["--target=aarch64-linux-gnu", "-fstack-protector"],
    compiler = "clang",
    cpu = "aarch64",
    cxx_builtin_include_directories = ["{root}", "/usr/lib/llvm-19", "/usr/include/stdc-predef.h"],
    host_system_name = "local",
    link_flags = ["--target=aarch64-linux-gnu", "-fuse-ld=lld", "-Wl,-z,relro,-z,now"],
    link_libs = ["-Wl,--push-state,--as-needed", "-lstdc++", "-lm", "-Wl,--pop-state"],
    opt_compile_flags = ["-O2", "-D_FORTIFY_SOURCE=1", "-DNDEBUG", "-ffunction-sections", "-fdata-sections"],
    opt_link_flags = ["-Wl,--gc-sections"],
    target_libc = "glibc",
    target_system_name = "aarch64-linux-gnu",
    tool_paths = {{tool: "/usr/lib/llvm-19/bin/" + program for tool, program in {{
        "ar": "llvm-ar", "cpp": "clang-cpp", "gcc": "clang", "ld": "ld.lld", "llvm-cov": "llvm-cov", "nm": "llvm-nm",
        "objcopy": "llvm-objcopy", "objdump": "llvm-objdump", "strip": "llvm-strip",
    }}.items()}},
    toolchain_identifier = "arm64",
)
"""

def _arm64_toolchain_impl(ctx):
    packages = run(ctx, "bash", "-c", "source $0 && echo ${LIBRARY_PACKAGES[*]}", ctx.path(Label("//tools:packages.sh")))
    root = run(ctx, ctx.path(Label("//tools:debian")), "unpack", "arm64", "this-release", "arm64", *packages.split(" "))
    ctx.file("BUILD.bazel", _BUILD.format(root = root))

arm64_toolchain = repository_rule(implementation = _arm64_toolchain_impl, environ = ["MOORING_CACHE"])
