"""The C++ and protobuf rules that every package uses."""

load("@mooring_cc//:defs.bzl", "cc")

# An embedder's compiler may be any, so it gets no warning options.
_COPTS = ["-std=c++20"] + select({
    Label("//tools:strict"): [
        "-Wall",
        "-Werror",
        "-Wextra",
        "-Wthread-safety",
        "-Wno-missing-field-initializers",
        "-Wno-missing-designated-field-initializers",
    ],
    "//conditions:default": ["-w"],
})

def _compiled(copts, deps, test = False):
    """The `copts` and `deps` of a C++ target, with warnings, Abseil and the precompiled header."""
    test = test or "//tools/deps:googletest" in deps
    header = Label("//tools:test_headers" if test else "//tools:library_headers")
    path = "$(BINDIR)/tools/%s.pch" % header.name
    return {
        "copts": _COPTS + copts + select({Label("//tools:precompiled"): ["-include-pch", path], "//conditions:default": []}),
        "linkstatic": True,
        "deps": deps + [Label("//tools/deps:abseil")] + select({Label("//tools:precompiled"): [header], "//conditions:default": []}),
    }

def mooring_library(name, deps = [], copts = [], **kwargs):
    """A cc_library with the project's warnings and Abseil.

    Args:
      name: the target's name, which is usually its folder's.
      deps: the targets whose headers it includes.
      copts: further compiler options.
      **kwargs: passed to cc_library. Without `srcs` and `hdrs`, the library is the whole folder
        except for its tests and main.cc.
    """
    if "srcs" not in kwargs and "hdrs" not in kwargs:
        kwargs["srcs"] = native.glob(["*.cc"], exclude = ["*_test.cc", "main.cc"], allow_empty = True)
        kwargs["hdrs"] = native.glob(["*.h"], allow_empty = True)
    cc.library(name = name, **(_compiled(copts, deps) | kwargs))

def mooring_binary(name, deps = [], copts = [], **kwargs):
    """A cc_binary with the project's warnings and Abseil."""
    cc.binary(name = name, **(_compiled(copts, deps) | kwargs))

def mooring_test(name, srcs = None, deps = [], size = "medium", tags = ["unit"], main = Label("//tools:test_main"), **kwargs):
    """A GoogleTest binary, by default of all the folder's tests. `main` has its main function."""
    cc.test(
        name = name,
        size = size,
        tags = tags,
        srcs = srcs or native.glob(["*_test.cc"]),
        **(_compiled([], deps + [main], test = True) | kwargs)
    )

def _protoc_impl(ctx):
    root = ctx.label.workspace_root or "."
    out = ctx.bin_dir.path + "/" + root
    args = ["-I" + root, ctx.file.src.path]
    if ctx.file.plugin:
        args += ["--plugin=protoc-gen-grpc=" + ctx.file.plugin.path, "--grpc_out=" + out]
    else:
        args.append("--cpp_out=" + out)
    ctx.actions.run(
        executable = ctx.executable._protoc,
        arguments = args,
        inputs = [ctx.file.src] + ctx.files.imports,
        tools = ctx.files.plugin,
        outputs = ctx.outputs.outs,
        mnemonic = "Protoc",
    )

_protoc = rule(
    implementation = _protoc_impl,
    attrs = {
        "imports": attr.label_list(allow_files = [".proto"]),
        "outs": attr.output_list(),
        "plugin": attr.label(allow_single_file = True, cfg = "exec"),
        "src": attr.label(allow_single_file = [".proto"]),
        "_protoc": attr.label(default = Label("//tools/deps:protoc"), allow_files = True, executable = True, cfg = "exec"),
    },
)

def mooring_proto(name, imports = [], grpc = False):
    """C++ code for NAME.proto.

    Args:
      name: the file's name without its extension.
      imports: the names of the schemas in this package that it imports.
      grpc: whether to add NAME_grpc, with gRPC's stubs for tests.
    """
    files = [name + ".pb.cc", name + ".pb.h"]
    _protoc(name = name + "_generated", src = name + ".proto", imports = [schema + ".proto" for schema in imports], outs = files)
    deps = [":" + schema for schema in imports] + [Label("//tools/deps:protobuf")]
    cc.library(name = name, srcs = files[:1], hdrs = files[1:], **_compiled(["-w"], deps))
    if grpc:
        stubs = [name + ".grpc.pb.cc", name + ".grpc.pb.h"]
        _protoc(name = name + "_grpc_generated", src = name + ".proto", outs = stubs, plugin = Label("//tools/deps:grpc_cpp_plugin"))
        deps = [":" + name, Label("//tools/deps:grpc")]
        cc.library(name = name + "_grpc", testonly = True, srcs = stubs[:1], hdrs = stubs[1:], **_compiled(["-w"], deps))

def public_library(name, hdrs, interface, implementation, **kwargs):
    """A library for embedders, who get none of its implementation's include paths or macros.

    Args:
      name: the target's name.
      hdrs: its headers, which a user's `layering_check` then allows.
      interface: the targets whose headers those include.
      implementation: the target that has its code.
      **kwargs: passed to cc_library.
    """
    cc.library(
        name = name,
        hdrs = hdrs,
        deps = interface + [Label("//tools/deps:abseil")],
        implementation_deps = [implementation],
        **kwargs
    )

def _bool_flag_impl(_):
    return []

bool_flag = rule(implementation = _bool_flag_impl, build_setting = config.bool(flag = True))
