"""A static BoringSSL whose symbols cannot clash with OpenSSL's, or with another BoringSSL's."""

load("@mooring_cc//:defs.bzl", "cc")

TOOLCHAIN_TYPE = "@bazel_tools//tools/cpp:toolchain_type"

def cc_tools(ctx):
    """Returns the arguments that most functions of cc_common need.

    Args:
      ctx: the context of a rule that asks for TOOLCHAIN_TYPE.

    Returns:
      A dictionary with `actions`, `cc_toolchain` and `feature_configuration`.
    """
    toolchain = ctx.toolchains[TOOLCHAIN_TYPE]
    toolchain = getattr(toolchain, "cc", toolchain)
    features = cc.common.configure_features(ctx = ctx, cc_toolchain = toolchain)
    return {"actions": ctx.actions, "cc_toolchain": toolchain, "feature_configuration": features}

def archives(linker_inputs):
    """Returns the static libraries among a list of linker inputs."""
    return [
        library.pic_static_library or library.static_library
        for linker_input in linker_inputs
        for library in linker_input.libraries
    ]

def _private_boringssl_impl(ctx):
    tools = cc_tools(ctx)
    toolchain = tools["cc_toolchain"]
    originals = archives(ctx.attr.library[cc.info].linking_context.linker_inputs.to_list())
    renamed = [ctx.actions.declare_file("%s/%s" % (ctx.label.name, file.basename)) for file in originals]
    header = ctx.outputs.header
    ctx.actions.run(
        executable = ctx.file._script,
        arguments = [toolchain.nm_executable, toolchain.objcopy_executable, header.path, renamed[0].dirname] +
                    [file.path for file in ctx.files.origin + originals],
        inputs = depset(originals + ctx.files.origin, transitive = [toolchain.all_files]),
        outputs = renamed + [header],
        mnemonic = "PrefixSymbols",
        use_default_shell_env = True,
    )
    libraries = [cc.common.create_library_to_link(pic_static_library = file, static_library = file, **tools) for file in renamed]
    return [
        DefaultInfo(files = depset(renamed)),
        cc.info(
            linking_context = cc.common.create_linking_context(linker_inputs = depset([
                cc.common.create_linker_input(
                    owner = ctx.label,
                    libraries = depset(libraries),
                    # The linker does not read these. They travel with the library for //tools/ship.
                    additional_inputs = depset(ctx.files.notices),
                ),
            ])),
        ),
    ]

private_boringssl = rule(
    implementation = _private_boringssl_impl,
    attrs = {
        "header": attr.output(doc = "Gives the new names to code that defines BORINGSSL_PREFIX."),
        "library": attr.label(),
        "notices": attr.label_list(allow_files = True),
        "origin": attr.label_list(allow_files = True, doc = "Debian's changelog, and the file with upstream's commit."),
        "_script": attr.label(default = Label(":prefix_symbols"), allow_single_file = True),
    },
    fragments = ["cpp"],
    toolchains = [TOOLCHAIN_TYPE],
)
