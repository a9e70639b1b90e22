"""Precompiles third-party headers, which otherwise take most of each file's compile time."""

load("@mooring_cc//:defs.bzl", "cc")

def _precompiled_header_impl(ctx):
    toolchain = ctx.toolchains["@bazel_tools//tools/cpp:toolchain_type"]
    toolchain = getattr(toolchain, "cc", toolchain)
    features = cc.common.configure_features(ctx = ctx, cc_toolchain = toolchain, unsupported_features = ["layering_check", "module_maps"])
    variables = cc.common.create_compile_variables(
        cc_toolchain = toolchain,
        feature_configuration = features,
        user_compile_flags = ctx.fragments.cpp.copts + ctx.fragments.cpp.cxxopts,
        use_pic = True,
    )
    action = {"action_name": "c++-compile", "feature_configuration": features}
    output = ctx.actions.declare_file(ctx.label.name + ".pch")
    args = ctx.actions.args()
    args.add_all(cc.common.get_memory_inefficient_command_line(variables = variables, **action))

    # The main file is a nearly empty system header, and the others are named on the command line.
    # The output records its inputs' paths, and that of a source file differs between sandboxes.
    args.add_all(ctx.attr.headers, before_each = "-include")
    args.add_all(["-fpch-instantiate-templates", "-Xclang", "-fno-pch-timestamp"])
    if "layering_check" in ctx.features:
        args.add_all(["-Xclang", "-fno-cxx-modules", "-fmodules-strict-decluse"])
    args.add_all(["-x", "c++-header", "/usr/include/stdc-predef.h", "-o", output])
    ctx.actions.run(
        executable = cc.common.get_tool_for_action(**action),
        arguments = [args],
        inputs = toolchain.all_files,
        outputs = [output],
        env = cc.common.get_environment_variables(variables = variables, **action),
        mnemonic = "PrecompileHeader",
    )
    return [
        DefaultInfo(files = depset([output])),
        cc.info(compilation_context = cc.common.create_compilation_context(headers = depset([output]))),
    ]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {"headers": attr.string_list(doc = "System headers, as they are named in an #include.")},
    fragments = ["cpp"],
    toolchains = ["@bazel_tools//tools/cpp:toolchain_type"],
)
