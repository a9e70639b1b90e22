"""The rules that turn Mooring's libraries into what is shipped."""

load("@mooring_cc//:defs.bzl", "cc")
load("//tools/deps:private_boringssl.bzl", "TOOLCHAIN_TYPE", "archives", "cc_tools")

def _linker_inputs(targets):
    return cc.common.merge_cc_infos(cc_infos = [target[cc.info] for target in targets]).linking_context.linker_inputs.to_list()

def _is_from_debian(linker_input):
    return linker_input.owner.workspace_name.endswith("mooring_system")

def _is_compiled_from_debian(linker_input):
    return linker_input.owner.workspace_name.endswith(("mooring_boringssl", "mooring_nghttp2"))

def _artifact_impl(ctx):
    ctx.actions.run(
        executable = ctx.file.script,
        arguments = [file.path for file in [ctx.outputs.out, ctx.file._version] + ctx.files.srcs],
        inputs = ctx.files.srcs + [ctx.file._version, ctx.file._common],
        outputs = [ctx.outputs.out],
        mnemonic = "Package",
        use_default_shell_env = True,
    )

artifact = rule(
    implementation = _artifact_impl,
    doc = "Runs a script that begins by sourcing common.sh. The first two of `srcs` are the program and its notices.",
    attrs = {
        "out": attr.output(),
        "script": attr.label(allow_single_file = True),
        "srcs": attr.label_list(allow_files = True),
        "_common": attr.label(default = Label(":common.sh"), allow_single_file = True),
        "_version": attr.label(default = Label("//base/util:version.h"), allow_single_file = True),
    },
)

def _notices_impl(ctx):
    inputs = _linker_inputs(ctx.attr.deps)
    libraries = [flag.removeprefix("-l:") for it in inputs if _is_from_debian(it) for flag in it.user_link_flags if flag.startswith("-l:")]
    files = [file for it in inputs if _is_compiled_from_debian(it) for file in it.additional_inputs] + ctx.files._own
    output = ctx.actions.declare_file(ctx.label.name + ".txt")
    ctx.actions.run(
        executable = ctx.file._script,
        arguments = [output.path] + libraries + ctx.attr.also + [file.path for file in files],
        inputs = files,
        outputs = [output],
        mnemonic = "Notices",
        use_default_shell_env = True,
    )
    return [DefaultInfo(files = depset([output]))]

notices = rule(
    implementation = _notices_impl,
    doc = "The notices of the libraries that linking `deps` puts inside a file.",
    attrs = {
        "also": attr.string_list(doc = "Further static libraries of Debian's."),
        "deps": attr.label_list(),
        "_own": attr.label(default = Label("//tools/deps:notices"), allow_files = True),
        "_script": attr.label(default = Label(":make_notices"), allow_single_file = True),
    },
)

# Debian's static libraries are not position-independent. These are built from its sources instead.
_REBUILT = {
    "boost": Label(":boost_json"),
    "protobuf": Label("@mooring_protobuf//:protobuf"),
    "re2": Label("@mooring_re2//:re2"),
    "yaml_cpp": Label("@mooring_yaml_cpp//:yaml_cpp"),
}

def _shared_library_impl(ctx):
    tools = cc_tools(ctx)
    rebuilt = dict(zip(_REBUILT.keys(), ctx.attr._rebuilt))
    inputs = []
    flags = ["-Wl,--as-needed,--gc-sections,-z,defs"]
    for it in _linker_inputs(ctx.attr.deps):
        if not _is_from_debian(it):
            inputs.append(it)
        elif it.owner.name in rebuilt:
            inputs += _linker_inputs([rebuilt[it.owner.name]])[:1]
            if it.owner.name == "re2":
                # Debian's source lacks the generated tables. They are data, which needs no rebuilding.
                flags += it.user_link_flags
        elif it.owner.name == "abseil":
            flags += [flag.removesuffix(".a") + ".so" for flag in it.user_link_flags if flag.endswith(".a")]
        elif it.owner.name == "zlib":
            flags.append("-l:libz.a")

    own = archives([it for it in inputs if it.owner.workspace_name == ctx.label.workspace_name])
    script, wanted = [ctx.actions.declare_file(ctx.label.name + suffix) for suffix in [".map", ".wanted"]]
    ctx.actions.run(
        executable = ctx.file._list_exports,
        arguments = [tools["cc_toolchain"].nm_executable, script.path, wanted.path, ctx.file._version.path, ctx.files.headers[0].dirname] + [file.path for file in own],
        inputs = own + ctx.files.headers + [ctx.file._version],
        outputs = [script, wanted],
        mnemonic = "ListExports",
        use_default_shell_env = True,
    )
    linked = cc.common.link(
        name = "mooring",
        output_type = "dynamic_library",
        linking_contexts = [cc.common.create_linking_context(linker_inputs = depset(inputs))],
        user_link_flags = ctx.fragments.cpp.linkopts + flags + ["-Wl,--version-script=%s,@%s" % (script.path, wanted.path)],
        additional_inputs = [script, wanted],
        **tools
    )
    return [DefaultInfo(files = depset([linked.library_to_link.resolved_symlink_dynamic_library]))]

shared_library = rule(
    implementation = _shared_library_impl,
    doc = "One shared library with `deps` and all that they need but Abseil, which exports only what `headers` declare.",
    attrs = {
        "deps": attr.label_list(),
        "headers": attr.label(),
        "_list_exports": attr.label(default = Label(":list_exports"), allow_single_file = True),
        "_rebuilt": attr.label_list(default = _REBUILT.values()),
        "_version": attr.label(default = Label("//base/util:version.h"), allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = [TOOLCHAIN_TYPE],
)
