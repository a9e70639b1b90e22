"""The C++ and protobuf rules that every package uses."""

_COPTS = [
    "-Wall",
    "-Wextra",
    "-Wthread-safety",
    "-Wno-missing-field-initializers",
    "-Wno-missing-designated-field-initializers",
] + select({
    Label("//tools:strict"): ["-Werror"],
    "//conditions:default": [],
})

def _compiled(copts, deps, test = False):
    """The `copts` and `deps` of a C++ target, with warnings, Abseil and the precompiled header."""
    test = test or "//tools/deps:googletest" in deps
    header = Label("//tools:test_headers" if test else "//tools:library_headers")
    path = "$(BINDIR)/tools/%s.pch" % header.name
    return {
        "copts": _COPTS + copts + select({Label("//tools:precompiled"): ["-include-pch", path], "//conditions:default": []}),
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
    native.cc_library(name = name, **(_compiled(copts, deps) | kwargs))

def mooring_binary(name, deps = [], copts = [], **kwargs):
    """A cc_binary with the project's warnings and Abseil."""
    native.cc_binary(name = name, **(_compiled(copts, deps) | kwargs))

def mooring_test(name, srcs = None, deps = [], size = "medium", tags = ["unit"], main = Label("//tools:test_main"), **kwargs):
    """A GoogleTest binary, by default of all the folder's tests. `main` has its main function."""
    native.cc_test(
        name = name,
        size = size,
        tags = tags,
        srcs = srcs or native.glob(["*_test.cc"]),
        **(_compiled([], deps + [main], test = True) | kwargs)
    )

def _protoc_impl(ctx):
    root = ctx.label.workspace_root or "."
    out = ctx.bin_dir.path + "/" + root
    args = ["-I" + root, "--cpp_out=" + out, ctx.file.src.path]
    if ctx.file.plugin:
        args += ["--plugin=protoc-gen-grpc=" + ctx.file.plugin.path, "--grpc_out=" + out]
    ctx.actions.run(
        executable = ctx.file._protoc,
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
        "_protoc": attr.label(default = Label("//tools/deps:protoc"), allow_single_file = True, cfg = "exec"),
    },
)

def mooring_proto(name, imports = [], grpc = False, **kwargs):
    """C++ code for NAME.proto.

    Args:
      name: the file's name without its extension.
      imports: the names of the schemas in this package that it imports.
      grpc: whether to generate its services too.
      **kwargs: passed to cc_library.
    """
    stems = [name + ".pb"] + ([name + ".grpc.pb"] if grpc else [])
    srcs = [stem + ".cc" for stem in stems]
    hdrs = [stem + ".h" for stem in stems]
    _protoc(
        name = name + "_generated",
        src = name + ".proto",
        imports = [schema + ".proto" for schema in imports],
        outs = srcs + hdrs,
        plugin = Label("//tools/deps:grpc_cpp_plugin") if grpc else None,
    )
    runtime = Label("//tools/deps:grpc" if grpc else "//tools/deps:protobuf")
    deps = [":" + schema for schema in imports] + [runtime]
    native.cc_library(name = name, srcs = srcs, hdrs = hdrs, **(_compiled(["-w"], deps) | kwargs))

def _bool_flag_impl(_):
    return []

bool_flag = rule(implementation = _bool_flag_impl, build_setting = config.bool(flag = True))
